"""What the user docs show keeps working, and the manual cannot drift."""

import re
import shlex
from pathlib import Path

import click
import pytest

import rolloutdiff
from rolloutdiff import signatures
from rolloutdiff.cli.main import commands
from rolloutdiff.config import Config
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.report.schemas import json_schema
from rolloutdiff.signatures.catalogue import explain
from scripts import generate_docs

ROOT = Path(__file__).parents[2]


def promised():
    """(kind, place) -> names."""
    text = re.sub(r"(?m)^#.*\n", "", Path(__file__).with_name("promises.txt").read_text())
    entries = re.findall(r"(?m)^(\w+) ?(\S*): (.*(?:\n .*)*)", text)
    return {(kind, place): set(names.split()) for kind, place, names in entries}


def flags(command):
    options = [each for each in commands.commands[command].params if isinstance(each, click.Option)]
    return {word for option in options for word in option.opts}


def settings(section):
    if section.isupper():
        return {item.name for item in explain(section)[0].settings}
    return set(vars(getattr(Config(), section)))


def json_keys(path):
    """Of the objects at `command.key.key`, through lists and nulls."""
    command, *keys = path.split(".")
    schema = json_schema(command)

    def properties(node):
        if "$ref" in node:
            return properties(schema["$defs"][node["$ref"].rpartition("/")[2]])
        inner = node.get("anyOf") or ([node["items"]] if node.get("items") else [])
        found = {key: value for each in inner for key, value in properties(each).items()}
        return found | node.get("properties", {})

    node = schema
    for key in keys:
        node = properties(node)[key]
    return set(properties(node))


@pytest.fixture(scope="module")
def report(samples):
    return rolloutdiff.scan(samples / "trl-hack")


def test_every_promised_name_exists(report):
    objects = {
        "rolloutdiff": rolloutdiff,
        "rolloutdiff.signatures": signatures,
        "report": report,
        "event": report.events[0],
    }
    connection = report.connect()
    names_in = {
        "command": flags,
        "settings": settings,
        "json": json_keys,
        "format": lambda _: FORMATS,
        "python": lambda name: dir(objects[name]),
        "view": lambda name: connection.sql(f"from {name}").columns,
        "frames": lambda _: [name for name in promised()["frames", ""] if report.frame(name).width],
        "features": lambda _: re.findall(r"`([\w:]+?)(?::X)?` \|", generate_docs.page()),
    }
    gone = {
        (kind, place): lost
        for (kind, place), names in promised().items()
        if (lost := names - set(names_in[kind](place)))
    }
    assert gone == {}


def test_every_promised_name_is_in_the_manual():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    code = re.findall(r"(?s)```.*?```|`[^`\n]+`", "".join(p.read_text("utf-8") for p in pages))
    shown = " ".join(code)
    names = set().union(*promised().values())
    assert {name for name in names if not re.search(rf"(?<!\w){name}(?!\w)", shown)} == set()


def test_every_flag_is_promised_since_the_reference_shows_them_all():
    listed = {place: names for (kind, place), names in promised().items() if kind == "command"}
    assert listed == {name: flags(name) for name in commands.commands}


def test_the_reference_is_current():
    assert generate_docs.PAGE.read_text(encoding="utf-8") == generate_docs.page(), "run: make docs"


@pytest.mark.parametrize("name", commands.commands)
def test_each_help_has_examples_that_parse(name):
    command = commands.commands[name]
    examples = re.findall(rf"^ +rolloutdiff {name}\b(.*)", command.help, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example.partition(" >")[0]))
    assert all(option.help for option in command.params if isinstance(option, click.Option))


def test_every_flag_that_a_message_names_exists():
    known = {word for each in commands.commands.values() for p in each.params for word in p.opts}
    root = Path(rolloutdiff.__file__).parent
    # The featurizers and the simulator name the flags of other programs.
    sources = [
        p
        for p in root.rglob("*.py")
        if not {"features", "simulate"} & set(p.relative_to(root).parts)
    ]
    named = {
        (flag, path.name)
        for path in sources
        for flag in re.findall(r"(?<=[ `\"])--[a-z][a-z-]+", path.read_text(encoding="utf-8"))
    }
    assert len(named) > 30
    assert {(flag, name) for flag, name in named if flag not in {*known, "--help"}} == set()
