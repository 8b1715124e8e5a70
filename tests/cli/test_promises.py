"""What other programs are written against may only grow, and the manual cannot drift.

To record a new name, run `python -m tests.cli.test_promises`. It never removes one.
"""

import inspect
import re
import shlex
from pathlib import Path

import click
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.cli.main import commands
from rolloutdiff.commands.flags import COMMANDS
from rolloutdiff.report.interactive import CompareReport, DoctorReport, ScanReport
from rolloutdiff.report.schemas import json_schema
from scripts import generate_docs
from tests.cli.helpers import planted_rows

PROMISES = Path(__file__).with_name("promises.txt")


def python_names():
    for name in rolloutdiff.__all__:
        yield f"python {name}"
        value = getattr(rolloutdiff, name)
        for argument in (
            inspect.signature(value).parameters.values() if inspect.isfunction(value) else ()
        ):
            names = [argument.name]
            if argument.kind is argument.VAR_KEYWORD:
                names = [*COMMANDS["sql" if name == "connect" else name], "progress"]
            yield from (f"python {name}({each})" for each in names)
    for kind in (ScanReport, CompareReport, DoctorReport):
        public = [name for name in dir(kind) if not name.startswith("_") and name != "page"]
        yield from (f"python {kind.__name__}.{name}" for name in public)


def command_names():
    for name, command in commands.commands.items():
        yield f"command {name}"
        yield from (f"command {name} {word}" for option in command.params for word in option.opts)


def view_names():
    frame = pl.DataFrame(planted_rows("Certainly flawless")).drop("says", "sample")
    query = (
        "select table_name, column_name from information_schema.columns where table_schema = 'main'"
    )
    for view, column in rolloutdiff.scan(frame).connect().sql(query).fetchall():
        yield f"view {view}" if column == "unavailable" else f"view {view}.{column}"


def json_keys():
    for command, schema in json_schema(None).items():
        yield f"schema {command}"
        for name, record in {command: schema, **schema.get("$defs", {})}.items():
            yield from (f"json {name}.{key}" for key in record.get("properties", ()))


def public_names():
    return {*python_names(), *command_names(), *view_names(), *json_keys()}


def test_public_names_only_grow():
    promised, present = set(PROMISES.read_text().splitlines()), public_names()
    assert sorted(promised - present) == [], "these were promised, and are gone"
    assert sorted(present - promised) == [], "record these: python -m tests.cli.test_promises"


@pytest.mark.parametrize("name", ["commands.md", "settings.md"])
def test_generated_pages_are_current(name):
    written = (generate_docs.DOCS / name).read_text(encoding="utf-8")
    assert written == generate_docs.pages()[name], "run: python scripts/generate_docs.py"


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


if __name__ == "__main__":
    earlier = set(PROMISES.read_text().splitlines()) if PROMISES.exists() else set()
    PROMISES.write_text("".join(f"{name}\n" for name in sorted(earlier | public_names())))
