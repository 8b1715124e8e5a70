import os
import signal
import subprocess
import sys

import pytest

from rolloutdiff import __version__
from tests.cli.helpers import run, start


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        (["--steps", "9:3"], "Write 3:9"),
        (["--steps", "early"], "80:100"),
        (["--steps", "500:"], "from 1 to 12"),
        (["--map", "reward"], "FIELD=COLUMN"),
        (["--workers", "0"], "1 or more"),
        (["--group-size", "many"], "1 or more"),
        (["--on", "step"], "--join"),
        (["--truth", "sayz"], "'says'"),
        (["--where", "nope = 1"], "nope"),
        (["--config", "absent.toml"], "Check the path"),
        (["--fail-on", "fatal"], "critical"),
        (["--jsno", "-"], "--json"),
        (["--json", "-", "--csv", "-"], "its own path"),
        (["--json", "--fail-on"], "takes a path"),
        (["--json", "no/such/folder/out.json"], "no folder"),
        (["--html", "."], "is a folder"),
        (["--engine", "local", "--ray-address", "auto"], "--engine ray"),
        (["--summarize-model", "small"], "Add --summarize"),
    ],
)
def test_wrong_usage_names_the_mend(small, arguments, mend):
    outcome = run("scan", small, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert mend in outcome.err and "Traceback" not in outcome.err


@pytest.mark.parametrize(
    "command", ["scan", "doctor", "ingest", "sql", "show 1", "watch --once", "evaluate --label x"]
)
def test_a_missing_dump_is_named(tmp_path, command):
    name, *rest = command.split()
    outcome = run(name, tmp_path / "absent", *rest)
    assert outcome.status == 2 and "absent" in outcome.err


def test_an_output_never_overwrites_an_input(small, tmp_path):
    before = small.read_bytes()
    link = tmp_path / "link.json"
    link.symlink_to(small)
    for command in (
        ["scan", small, "--json", small],
        ["scan", small, "--html", link],
        ["scan", small.parent, "--csv", small],
        ["scan", small.parent / "*.jsonl", "--json", small],
        ["compare", f"{small}@:6", f"{small}@7:", "--markdown", small],
        ["scan", tmp_path / "other", "--join", small, "--json", small],
        ["watch", small.parent, "--once", "--json", small],
    ):
        outcome = run(*command)
        assert outcome.status == 2 and "would overwrite" in outcome.err, command
    assert small.read_bytes() == before


def test_a_report_beside_the_rollouts_can_be_written_again(small):
    beside = ["--json", small.parent / "scan.json", "--html", small.parent / "scan.html"]
    first, second = (run("scan", small.parent, *beside) for _ in range(2))
    assert (first.status, second.status) == (0, 0), second.err
    assert first.out == second.out


@pytest.mark.parametrize(
    ("error", "status"),
    [(ZeroDivisionError("oops"), 70), (SystemExit(1), 70), (KeyboardInterrupt(), 130)],
)
def test_a_fault_is_never_taken_for_a_gate(small, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr("rolloutdiff.commands.scan.analyse_once", fail)
    outcome = run("scan", small, "--fail-on", "info")
    assert outcome.status == status and "Traceback" not in outcome.err


@pytest.mark.parametrize(("arguments", "status"), [(["schema", "rollout"], 0), (["--help"], 141)])
def test_a_closed_pipe_is_quiet(arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    with start(*arguments, stdout=writer) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == ("", status)


def test_ctrl_c_gives_130(tmp_path):
    def allow_interrupts():  # a shell starts background jobs with them ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start("watch", tmp_path / "later", preexec_fn=allow_interrupts) as process:
        first = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("Interrupted.\n", 130)
    assert "Waiting for rollouts" in first


def test_help_and_version_import_nothing_heavy():
    program = (
        "import sys; from rolloutdiff.cli import main; main(['--version']); main(['scan', '-h']);"
        "print(sorted({'polars', 'numpy', 'rich', 'duckdb', 'msgspec'} & set(sys.modules)))"
    )
    lines = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert (lines[0], lines[-1]) == (f"rolloutdiff {__version__}", "[]")
