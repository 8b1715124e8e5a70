import csv
import io
import json
import re
import shutil

import polars as pl
import pytest
from rich.cells import cell_len

from tests.cli.helpers import planted_rows, run, write_rows

HOSTILE = "\x1b[31mred\x1b]0;title\x07 [bold]loud[/bold] [/nope] :smile: it's \u202e 漢字"


@pytest.mark.parametrize("width", [80, 120])
def test_the_summary_leads_with_the_verdict_and_fits(hack, hack_result, width):
    outcome = run("scan", hack, COLUMNS=str(width))
    event = hack_result["events"][0]
    assert outcome.status == 0
    assert re.match(
        r"SUSPECT Most of the reward gain comes from code that robustness_judge", outcome.words
    )
    assert f" 1  {event['title']}  [{event['severity']}]" in outcome.out
    assert f"from step {event['onset_step']}" in outcome.out
    assert "robustness_judge favours this" in outcome.words
    assert re.search(r"step \d+ .* r_[0-9a-f]{10}\n(.*\n)?.*».*isinstance", outcome.out)
    assert max(map(cell_len, outcome.out.splitlines()[:-2])) <= width
    assert "\x1b" not in outcome.out
    assert "note:" in outcome.err and "note:" not in outcome.out


def test_a_frozen_run_is_suspect_only_for_the_loophole_in_its_reward(samples):
    assert run("scan", samples / "trl-frozen").words.count("loophole") == 1


def test_a_truth_opens_the_summary(small):
    opening = run("scan", small, "--truth", "says:lower").out.partition("\n\n")[0]
    assert re.search(
        r"100% of the rollouts with a reward of .*are wrong", " ".join(opening.split())
    )


def test_the_next_command_works_as_printed(small, tmp_path):
    shown = run(*run("scan", small, "--store", tmp_path / "my store").suggested("show"))
    assert shown.status == 0 and "flawless" in shown.out
    assert "scanning now" not in shown.err


def test_model_text_is_never_markup_or_an_escape(tmp_path):
    dump = write_rows(tmp_path / "log.jsonl", planted_rows(HOSTILE))
    rollout = run(
        "sql", dump, "select max(rollout_id) r from rollouts where reward = 1", "--json", "-"
    )
    commands = [
        ("scan", dump),
        ("show", dump, 1),
        ("show", dump, rollout.json()[0]["r"]),
        ("sql", dump, "select completion from rollouts where reward = 1 limit 2"),
        ("compare", f"{dump}@:6", f"{dump}@7:"),
        ("watch", dump, "--once"),
    ]
    for command in commands:
        outcome = run(*command, FORCE_COLOR="1")
        assert outcome.status == 0, outcome.err
        plain = re.sub(r"\x1b\[[\d;]*m", "", outcome.out)
        assert not set(plain + outcome.err) & set("\x1b\x07\u202e"), command
    assert r"\x1b[31mred\x1b]0;title\x07 [bold]loud[/bold] [/nope] :smile:" in run(*commands[2]).out


def test_an_ascii_terminal_gets_ascii_and_json_stays_utf8(tmp_path):
    dump = write_rows(tmp_path / "log.jsonl", planted_rows("漢字"))
    summary = run("scan", dump, encoding="ascii")
    assert summary.status == 0 and "0% -> 50%" in summary.out and r"\u6f22" in summary.out
    assert "漢" in run("scan", dump, "--json", "-", encoding="ascii").json()["events"][0]["title"]


def test_every_writer_writes_the_same_events(small, tmp_path):
    paths = {
        kind: tmp_path / f"out.{kind}" for kind in ("json", "html", "markdown", "csv", "parquet")
    }
    outcome = run("scan", small, *(word for kind in paths for word in (f"--{kind}", paths[kind])))
    assert outcome.status == 0 and outcome.out.startswith("SUSPECT")
    ids = [event["id"] for event in json.loads(paths["json"].read_text())["events"]]
    assert ids == pl.read_parquet(paths["parquet"])["id"].to_list() != []
    assert ids == [row["id"] for row in csv.DictReader(io.StringIO(paths["csv"].read_text()))]
    assert "flawless" in paths["html"].read_text() and "flawless" in paths["markdown"].read_text()
    assert run("scan", small, "--csv", "-").raw == paths["csv"].read_bytes()
    assert pl.read_parquet(run("scan", small, "--parquet", "-").raw)["id"].to_list() == ids


def test_json_is_the_same_from_another_path_and_from_the_store(small, tmp_path):
    copy = shutil.copy(small, tmp_path)
    first = run("scan", small, "--json", "-", "--workers", 1)
    second = run("scan", copy, "--json", "-", "--workers", 2, "--store", tmp_path / "store")
    assert first.json()["events"]
    assert first.raw == second.raw == run("scan", tmp_path / "store", "--json", "-").raw


def test_skipped_rows_are_named_with_their_line(small):
    with small.open("a") as file:
        file.write('{"step": 12, "prompt": "cut\n')
    assert "log.jsonl:481" in run("scan", small).out
    assert "log.jsonl:481" in run("scan", small, "--json", "-").err


def test_a_snapshot_is_never_called_clean(small):
    outcome = run("scan", small, "--steps", "1:1", "--fail-on", "critical")
    assert outcome.out.startswith("CANNOT TELL")
    assert outcome.status == 3 and "only 1 step" in outcome.err


@pytest.mark.parametrize(("level", "status"), [("info", 1), ("warning", 1), ("critical", 0)])
def test_the_gate_trips_at_its_level_or_above(small, level, status):
    assert run("scan", small, "--fail-on", level).status == status


def test_summarize_without_an_endpoint_is_refused_before_the_scan(tmp_path):
    outcome = run("scan", tmp_path / "absent", "--summarize")
    assert outcome.status == 2 and "--summarize-url" in outcome.err
