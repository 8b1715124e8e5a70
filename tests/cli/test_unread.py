"""What could not be read is never passed over in silence."""

import io
import json
import sys

import pytest

from rolloutdiff.cli import outputs
from tests.cli.helpers import planted_rows, run, write_rows


def write(path, broken):
    rows = [
        {"step": step, "prompt": f"q {n // 4}", "completion": f"answer {n % 4}", "reward": n % 2}
        for step in range(12)
        for n in range(48)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows) + "{broken\n" * broken)
    return path


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unread")
    return [write(folder / f"{broken}.jsonl", broken) for broken in (0, 2, 192)]


@pytest.mark.parametrize("command", ["scan", "doctor", "compare", "regrade"])
def test_a_gate_does_not_pass_a_dump_with_much_unread(dumps, command):
    whole, few, many = dumps
    first = {"compare": [whole], "regrade": ["--column", "reward"]}.get(command, [])
    assert run(command, *first, few, "--fail-on", "critical").status == 0
    outcome = run(command, *first, many, "--fail-on", "critical")
    assert outcome.status == 3
    assert "About 25% of" in outcome.err


def test_sql_mentions_skipped_rows(dumps):
    outcome = run("sql", dumps[1], "select count(*) from rollouts")
    assert "576" in outcome.out
    assert "Skipped 2 rows: 2.jsonl line 577" in outcome.err


@pytest.mark.parametrize(("terminal", "written"), [(True, b"a\\x1b[2J\n"), (False, b"a\x1b[2J\n")])
def test_escapes_reach_a_pipe_and_never_a_terminal(monkeypatch, terminal, written):
    stream = io.TextIOWrapper(io.BytesIO())
    monkeypatch.setattr(stream, "isatty", lambda: terminal)
    monkeypatch.setattr(sys, "stdout", stream)
    outputs.save("-", "a\x1b[2J\n")
    assert stream.buffer.getvalue() == written


def test_compare_gives_a_files_own_accuracy_no_interval(tmp_path):
    for side in (1, 2):
        results = [
            {"question": f"q {n}", "response": f"a {n}", "ok": n % 3 < side} for n in range(30)
        ]
        (tmp_path / f"{side}.json").write_text(
            json.dumps({"accuracy": side / 3, "results": results})
        )
    result = run("compare", tmp_path / "1.json", tmp_path / "2.json", "--json", "-").json()
    names = [metric["name"] for metric in result["comparisons"][0]["metrics"]]
    assert "ok" in names
    assert "accuracy" not in names
    sides = tmp_path / "1.json", tmp_path / "2.json"
    (named,) = run("compare", *sides, "--truth", "ok", "--proxy", "accuracy", "--json", "-").json()[
        "comparisons"
    ]
    assert [metric["ci"] for metric in named["metrics"] if metric["name"] == "accuracy"] == [None]
    assert named["gap"]["verdict"] == "inconclusive"


def test_the_last_look_of_watch_does_not_pass_a_run_that_is_half_unread(tmp_path):
    lines = [json.dumps(row) for row in planted_rows("")]
    (tmp_path / "log.jsonl").write_text("".join(f"{line}\n{line[:30]}\n" for line in lines))
    for ending in (["--once"], ["--idle-timeout", "0"]):
        outcome = run("watch", tmp_path / "log.jsonl", *ending, "--fail-on", "critical")
        assert outcome.status == 3 and "could not be read" in outcome.err


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("c/r.jsonl", 3),
        ("c/r.jsonl.xz", 3),
        ("c/config.json", 3),
        ("plots/a.csv", 0),
        ("all.jsonl", 0),
    ],
)
def test_runs_does_not_pass_over_a_run_that_cannot_be_read(tmp_path, name, status):
    for own in "ab":
        (tmp_path / own).mkdir()
        write_rows(
            tmp_path / own / "r.jsonl",
            [row | {"reward": row["sample"]} for row in planted_rows("", steps=40)],
        )
        (tmp_path / own / "config.json").write_text("{}")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}" if "config" in name else "damaged\n")
    outcome = run("runs", tmp_path, "--fail-on", "critical")
    assert (outcome.status, "c could not be read" in outcome.words) == (status, bool(status))


def test_doctor_does_not_pass_unreadable_rollouts_on_their_metrics(tmp_path):
    write_rows(tmp_path / "metrics.jsonl", [{"step": n, "entropy": 1 + n % 2} for n in range(40)])
    (tmp_path / "config.json").write_text('{"lr": 1}')
    assert "entropy" in run("doctor", tmp_path, "--json", "-").out.lower()
    (tmp_path / "rollouts.jsonl").write_text("damaged\n" * 50)
    outcome = run("doctor", tmp_path, "--fail-on", "critical")
    assert outcome.status == 2 and "metrics alone" in outcome.err
