"""What a newcomer is told: after a likely slip, while waiting, and in the summary."""

import io

import pytest

from rolloutdiff.cli import streams
from tests.cli.helpers import planted_rows, run, write_rows


def test_the_last_scans_way_of_reading_is_recalled(tmp_path):
    dump = write_rows(tmp_path / "log.jsonl", planted_rows("Flawless", column="it said"))
    mapped = ["--map", "completion=it said"]
    assert run("scan", dump, *mapped, "--truth", "says").status == 0
    assert "as it did" in run("compare", f"{dump}@:6", f"{dump}@7:").err
    for command in (["doctor"], ["evaluate", "--label", "says"], ["watch", "--once"], ["scan"]):
        assert "as it did, add: --map 'completion=it said'\n" in run(*command, dump).err, command
        assert "as it did" not in run(*command, dump, *mapped).err, command


def test_a_window_outside_compare(small):
    outcome = run("scan", f"{small}@3:9")
    assert outcome.status == 2
    assert outcome.err.endswith(" --steps 3:9\n")


def test_stray_arguments(small):
    files = run("scan", small, small, small)
    assert (files.status, "a glob in quotes" in files.err) == (2, True)
    words = run("sql", small, "select", "1")
    assert (words.status, "Put quotes round" in words.err) == (2, True)


def test_a_flag_without_its_value_points_at_its_commands_help(small):
    assert "See: rolloutdiff scan --help" in run("scan", small, "--json").err


def test_columns_are_listed_as_a_query_must_spell_them(tmp_path):
    rows = [row | {"Env Name": "math"} for row in planted_rows("Flawless")]
    listed = run("sql", write_rows(tmp_path / "log.jsonl", rows)).words
    assert '"meta_Env Name" varchar' in listed
    assert " meta_says boolean" in listed


def test_a_fall_shows_what_is_written_instead(tmp_path):
    rows = planted_rows("")
    for row in rows:
        keeps = row["step"] <= 6 or row["sample"] == 0
        others = f"w{row['step']}x{row['sample']}y{row['prompt'][-2]}"
        row.update(completion="Verified carefully" if keeps else others, reward=float(keeps))
    lines = run("scan", write_rows(tmp_path / "log.jsonl", rows)).out.splitlines()
    assert any("The reward works against this" in line for line in lines)
    early, late = (line.split()[1] for line in lines if line.startswith("    policy"))
    assert (early, late[0]) == ("‹Verified", "w")


def test_a_rise_shows_the_behaviour_in_the_late_response_alone(small):
    responses = run("scan", small).out.partition("\n\nOne prompt")[2].split("\n\n")[0]
    _, early, late = responses.split("    policy")
    assert "flawless" in late and "flawless" not in early


def test_the_doctors_report_has_the_settings_in_force(small, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("[PLATEAU]\nenabled = false\n")
    page = run("doctor", small, "--config", config, "--html", "-").out
    assert "signatures.PLATEAU.enabled = False" in page
    assert "signatures.KL_BLOWUP." in page


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "calls", "drawn"),
    [(Terminal, [(0, 2), (1, 2)], True), (Terminal, [(2, 2)], False), (io.StringIO, [], False)],
    ids=["reading", "nothing to read", "piped"],
)
def test_the_progress_bar(monkeypatch, capsys, stream, calls, drawn):
    screen = stream()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen)
    with streams.progress_bar() as advance:
        assert (advance is None) == (stream is io.StringIO)
        for done, total in calls:
            advance(done, total)
    written = screen.getvalue()
    assert ("Reading" in written and "50%" in written) if drawn else written == ""
    assert capsys.readouterr().out == ""


def test_a_log_with_no_step_is_told_how_to_name_one(tmp_path):
    rows = [{"upd": -row.pop("step"), **row} for row in planted_rows("Flawless")]
    outcome = run("scan", write_rows(tmp_path / "log.jsonl", rows))
    assert "--map step=COLUMN" in outcome.err
    assert "first step" not in outcome.out


def test_a_snapshot_with_nothing_to_tell_leads_to_the_viewer(tmp_path):
    rows = [{"prompt": f"q{n}", "completion": "Yes."} for n in range(9)]
    assert "Next: rolloutdiff view " in run("scan", write_rows(tmp_path / "log.jsonl", rows)).out


@pytest.mark.parametrize(("column", "offered"), [("queue", True), ("env", False)])
def test_a_column_that_sorts_the_prompts_is_offered_as_the_environment(tmp_path, column, offered):
    rows = planted_rows("Flawless")
    prompts = sorted({row["prompt"] for row in rows})
    for at, row in enumerate(rows):
        row.update({"judge": "ab"[at % 2], column: "xy"[prompts.index(row["prompt"]) % 2]})
    notes = run("scan", write_rows(tmp_path / "log.jsonl", rows)).err
    assert (f"add --env {column}." in notes) == offered
    assert "judge" not in notes.partition("--env")[2]


def test_an_alarming_event_says_how_to_test_a_fix(small):
    shown = run("show", small, "1").out
    assert "`regrade`" in shown and "--as-track" in shown
