import json

import jsonschema
import pytest

from rolloutdiff.commands.options import Options
from rolloutdiff.commands.watch import Watcher
from tests.cli.helpers import planted_rows, run, steps_of, write_rows, write_steps


@pytest.fixture(scope="module")
def steps():
    return steps_of("overwrite_tests")


def watcher_of(dump, fail_on=None, **options):
    return Watcher(str(dump), Options.parse({"workers": 1, **options}), fail_on)


def look(watcher, last=False):
    updates = list(watcher.poll(last))
    notices = [notice for update in updates for notice in update.notices]
    return notices, " ".join(note for update in updates for note in update.notes)


def test_a_behaviour_is_told_again_only_when_it_gets_worse(tmp_path, steps):
    dump, watcher, told = tmp_path / "run", watcher_of(tmp_path / "run"), []
    for first, last in ((1, 12), (13, 24), (25, 25), (26, 40)):
        write_steps(dump, steps, first, last)
        notices, _ = look(watcher, last=last == 40)
        assert all(first <= notice.step <= last and notice.severity for notice in notices)
        told += notices
    assert look(watcher) == ([], "")
    assert len({(n.id, n.kind, n.severity, n.status) for n in told}) == len(told) <= 10
    event = run("scan", dump, "--json", "-").json()["events"][0]
    *earlier, latest = [n for n in told if n.feature == event["features"][0]["name"]]
    assert (latest.title, latest.severity) == (event["title"], event["severity"])
    assert latest.citation and all(notice.id == latest.id for notice in earlier)


@pytest.mark.parametrize("cut", ["in a line", "between lines", "empty"])
def test_a_half_written_step_is_waited_out(tmp_path, steps, cut):
    dump = write_steps(tmp_path / "run", steps, last=5)
    middle = steps[6].index("\n", len(steps[6]) // 2) + 1
    size = {"in a line": middle + 20, "between lines": middle, "empty": 0}[cut]
    write_steps(dump, {6: steps[6][:size]})
    watcher = watcher_of(dump)
    look(watcher)
    assert watcher.last_step == 5
    write_steps(dump, steps, 6, 6)
    assert "rewritten" not in look(watcher)[1]
    assert watcher.last_step == 6


def test_a_short_last_step_is_read_in_the_end(tmp_path, steps):
    dump = write_steps(tmp_path / "run", {**steps, 6: steps[6].partition("\n")[0] + "\n"}, last=6)
    watcher = watcher_of(dump)
    look(watcher)
    look(watcher, last=True)
    assert watcher.last_step == 6


def test_a_resumed_run_repeats_nothing(tmp_path, steps):
    dump = write_steps(tmp_path / "run", steps)
    watcher = watcher_of(dump)
    assert look(watcher)[0]
    for step in range(31, 41):
        (dump / f"{step}.jsonl").unlink()
    assert "rewritten from step 31" in look(watcher)[1]
    write_steps(dump, steps, 31)
    assert [notice for notice in look(watcher)[0] if notice.kind != "finding"] == []


def test_it_waits_for_the_dump_and_stops_when_the_gate_trips(tmp_path, steps):
    dump = tmp_path / "run"
    trainer = iter([dump.mkdir, lambda: write_steps(dump, steps)])
    watcher = watcher_of(dump, "critical")
    updates = list(watcher.follow(1, sleep=lambda _: next(trainer)()))
    assert "Waiting for rollouts" in updates[0].notes[0]
    assert watcher.gate.outcome == "tripped"


def test_it_waits_for_steps_that_the_run_has_not_reached(tmp_path, steps):
    dump = write_steps(tmp_path / "run", steps, last=3)
    outcome = run("watch", dump, "--steps", "9:", "--idle-timeout", 0)
    assert "Waiting for rollouts" in outcome.err and outcome.status == 2


def test_an_unchanged_run_is_silent_and_passes(tmp_path):
    dump = write_steps(tmp_path / "run", steps_of("unchanged"))
    outcome = run("watch", dump, "--idle-timeout", 0, "--fail-on", "warning")
    assert outcome.status == 0 and "alert" not in outcome.out
    assert run("watch", dump, "--once", "--fail-on", "warning", "--steps", ":2").status == 3


def test_json_lines_a_fresh_report_and_grouped_alerts(tmp_path, steps):
    dump, log, html = write_steps(tmp_path / "run", steps), tmp_path / "log", tmp_path / "r.html"
    outcome = run("watch", dump, "--once", "--json", log, "--html", html, "--fail-on", "warning")
    assert outcome.status == 1 and "run_tests" in html.read_text()
    notices = [json.loads(line) for line in log.read_text().splitlines()]
    validator = jsonschema.Draft202012Validator(run("schema", "watch").json())
    assert notices and all(map(validator.is_valid, notices))
    raw = run("watch", dump, "--once", "--raw", "--json", tmp_path / "raw")
    alerts = [json.loads(line) for line in (tmp_path / "raw").read_text().splitlines()]
    lines = {(alert["step"], alert["direction"]) for alert in alerts if alert["kind"] == "alert"}
    assert raw.out.count(" alert, ") == len(lines) and len(notices) < len(alerts)
    assert run("watch", dump, "--once", "--json", "-").out == log.read_text()


def test_a_condition_that_nothing_meets_yet_is_waited_for(tmp_path, steps):
    dump = write_steps(tmp_path / "run", steps, last=3)
    watcher = watcher_of(dump, where="step > 4")
    following = watcher.follow(1, sleep=lambda _: write_steps(dump, steps, 4, 8))
    assert "Waiting for rollouts" in next(following).notes[0]
    next(update for update in following if watcher.last_step)
    assert watcher.last_step == 8


@pytest.mark.parametrize("flags", [["--where", "stepp > 4"], ["--where", "false", "--steps", ":2"]])
def test_a_condition_that_can_never_be_met_is_not_waited_for(tmp_path, steps, flags):
    outcome = run(
        "watch", write_steps(tmp_path / "run", steps, last=3), *flags, "--idle-timeout", 0
    )
    assert outcome.status == 2
    assert "Waiting" not in outcome.err


def test_a_broken_line_is_named_once(tmp_path, steps):
    dump = write_steps(tmp_path / "run", {**steps, 2: "{oops\n" + steps[2]}, last=4)
    assert run("watch", dump, "--once").err.count("2.jsonl") == 1


def test_a_whole_step_with_few_matches_is_not_waited_for(tmp_path):
    dump = write_rows(tmp_path / "log.jsonl", planted_rows("Flawless"))
    watcher = watcher_of(dump, where="step < 12 or meta_sample = 0")
    look(watcher)
    assert watcher.last_step == 12


def test_damaged_metrics_beside_the_dump_are_reported_once(tmp_path, steps):
    dump = write_steps(tmp_path / "run", steps, last=4)
    (dump / "trainer_state.json").write_text('{"log_history": [{"step": 1, "lo')
    watcher = watcher_of(dump)
    assert "trainer_state.json" in look(watcher)[1]
    write_steps(dump, steps, 5, 5)
    assert "trainer_state.json" not in look(watcher)[1]
    scanned = run("scan", dump)
    assert (scanned.status, "metrics beside the dump are left out" in scanned.err) == (0, True)
