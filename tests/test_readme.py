"""The README's commands run, its output is real, and no page links to nothing."""

import re
import shlex
from pathlib import Path

import pytest

from tests.cli.helpers import run

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


@pytest.fixture
def _in_a_clone(tmp_path, monkeypatch, samples):
    (tmp_path / "data-samples").symlink_to(samples)
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("_in_a_clone")
def test_every_command_runs():
    lines = [
        shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()
    ]
    commands = [words[1:] for words in lines if words[:1] == ["rolloutdiff"]]
    assert len(commands) >= 7
    for arguments in commands:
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


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
