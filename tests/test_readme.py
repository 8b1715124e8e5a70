"""The manual's examples run, the README's output is real, and no page links to nothing."""

import re
import shlex
from pathlib import Path

import pytest

from rolloutdiff.cli.main import commands
from tests.cli.helpers import run

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language, page=README):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def typed(page):
    """The arguments of each `rolloutdiff` command in a page's shell blocks."""
    lines = re.findall(r"(?m)^ *rolloutdiff (.*)", "".join(blocks("sh", page)))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def _in_a_clone(tmp_path, monkeypatch, samples):
    (tmp_path / "data-samples").symlink_to(samples)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("_in_a_clone")
def test_every_command_runs():
    assert len(typed(README)) >= 7
    for arguments in typed(README):
        outcome = run(*arguments)
        assert outcome.status == 0 and re.search("vibrant|rated|cut off", outcome.out), arguments


@pytest.mark.usefixtures("_in_a_clone")
def test_the_output_shown_is_real():
    shown = blocks("text")[0].removesuffix("...\n")
    assert run("scan", "data-samples/trl-gush", COLUMNS="100").out.startswith(shown)


@pytest.mark.usefixtures("_in_a_clone")
def test_the_python_example_runs(capsys):
    exec(blocks("python")[0])
    assert capsys.readouterr().out.startswith("suspect uses words like")


@pytest.mark.usefixtures("_in_a_clone")
def test_the_manuals_python_example_runs():
    pytest.importorskip("matplotlib")
    names = {}
    exec(blocks("python", ROOT / "docs/investigating.md")[0], names)
    assert names["report"].tracked[0].name == "short" and Path("report.html").exists()


def test_every_flag_in_an_example_belongs_to_its_command():
    examples = [arguments for page in PAGES for arguments in typed(page)]
    assert len(examples) > 50
    for name, *words in examples:
        known = {word for option in commands.commands[name].params for word in option.opts}
        assert {word for word in words if word.startswith("--")} <= known, words


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)
