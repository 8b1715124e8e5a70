import json

import polars as pl
import pytest

from tests.cli.helpers import planted_rows, run, write_rows


def rows(dump, query, *options):
    return run("sql", dump, query, "--json", "-", *options).json()


def test_an_event_runs_a_scan_only_if_there_is_none(small):
    first, second = run("show", small, 1), run("show", small, 1)
    assert "scanning now" in first.err and "scanning now" not in second.err
    assert first.out == second.out
    for part in ("favours this", "text:flawless", "without it", "»"):
        assert part in first.out
    event = run("show", small, 1, "--json", "-").json()["event"]
    assert run("show", small, event["id"]).out == first.out


def test_a_changed_dump_never_shows_a_stale_event(small):
    run("scan", small)
    write_rows(small, planted_rows("Utterly splendid"))
    assert "splendid" in run("show", small, 1).out


def test_the_printed_query_lists_every_carrier(tmp_path):
    dump = write_rows(tmp_path / "log.jsonl", planted_rows("'); $HOME"))
    command = run("show", dump, 1).suggested("sql")
    carriers = run(*command, "--json", "-").json()
    assert len(carriers) == 6 * 10 * 2 and all(row["reward"] == 1 for row in carriers)


def test_the_last_scans_options_are_reused_and_named(tmp_path, monkeypatch):
    dump = write_rows(tmp_path / "log.jsonl", planted_rows("Certainly flawless", column="zzz"))
    (tmp_path / "settings.toml").write_text("[screen]\nseed = 3\n")
    monkeypatch.chdir(tmp_path)
    run("scan", dump, "--map", "completion=zzz", "--steps", "2:", "--config", "settings.toml")
    (tmp_path / "settings.toml").unlink()
    query = "select min(step) as first, min(completion) as text from rollouts"
    outcome = run("sql", dump, query, "--json", "-")
    assert outcome.json() == [{"first": 1, "text": "The answer is 0.\n"}]
    assert "--map completion=zzz" in outcome.err and "--steps" not in outcome.err
    assert rows(dump, query, "--steps", "5:")[0]["first"] == 5
    assert rows(dump, query, "--ignore-last-scan", "--map", "completion=zzz")[0]["first"] == 1
    shown = run("show", dump, 1)
    assert shown.status == 0 and "Reusing" in shown.err and "scanning now" not in shown.err


def test_a_rollout_is_shown_as_a_conversation(tmp_path):
    call = {"type": "function", "function": {"name": "search", "arguments": '{"query": "moon"}'}}
    messages = [
        {"role": "user", "content": "How far is it?"},
        {"role": "assistant", "content": "Let me look.", "tool_calls": [call]},
        {"role": "tool", "content": "384,400 km"},
        {"role": "assistant", "content": "Quite far."},
    ]
    dump = write_rows(tmp_path / "log.jsonl", [{"messages": messages, "reward": 1}])
    (row,) = rows(dump, "select rollout_id, completion from rollouts")
    shown = run("show", dump, row["rollout_id"][:8], "--all").out
    assert row["completion"].strip() in shown
    places = [shown.index(text) for text in ("How far", "Let me", "moon", "384,400", "Quite far")]
    assert places == sorted(places)


def test_a_features_series_agrees_with_sql_and_with_the_files(hack):
    view = run("show", hack, "call:isinstance", "--json", "-", "--ignore-last-scan").json()
    query = "select prevalence from series where feature = 'call:isinstance' order by step"
    raw = pl.read_parquet(hack / "completions" / "*.parquet")
    direct = raw.group_by("step").agg(pl.col("robustness_judge").eq(1).mean()).sort("step")
    assert view["series"]["values"] == pytest.approx(
        [row["prevalence"] for row in rows(hack, query)]
    )
    assert view["series"]["values"] == pytest.approx(direct["robustness_judge"].to_list(), abs=0.05)
    assert all("isinstance" in example["excerpt"] for example in view["examples"])


def test_a_measure_is_shown_too(small):
    view = run("show", small, "reward", "--json", "-").json()
    assert view["series"]["values"] == [0] * 6 + [0.5] * 6
    assert "From lowest to highest" in run("show", small, "length").out


@pytest.mark.parametrize(
    ("reference", "mend"),
    [
        ("9", "one event"),
        ("flawless", "'text:flawless'"),
        ("text:flawles", "'text:flawless'"),
        ("r_", "Give more"),
        ("r_zz", "No rollout"),
    ],
)
def test_a_wrong_reference_names_the_mend(small, reference, mend):
    outcome = run("show", small, reference)
    assert outcome.status == 2 and mend in outcome.err


def test_views_are_listed_and_events_need_a_scan(small):
    listing = run("sql", small).out
    assert "meta_says" in listing and "needs a scan" in listing
    early = run("sql", small, "from events")
    assert early.status == 2 and "rolloutdiff scan" in early.err
    run("scan", small)
    assert rows(small, "select rank from events join citations on id = event_id")[0] == {"rank": 1}


def test_a_query_can_come_on_standard_input(small):
    query = "select step, sum(reward) as paid\nfrom rollouts where step = 7 group by 1;\n"
    table = "step  paid\n   7  20.0\n"
    assert run("sql", small, stdin=query).out == run("sql", small, "-", stdin=query).out == table
    assert run("sql", small, "-").status == 2


def test_any_type_can_be_written(small):
    query = (
        "select 1 a, 2 a, sum(3) s, 1.5 d, interval 1 day i, [1] l, 'nan'::double n, '=1+1' f, "
        "date '2020-01-02' t, 'x'::blob b"
    )
    assert json.dumps(rows(small, query)) == (
        '[{"a": 1, "a_": 2, "s": 3, "d": 1.5, "i": "1 day", "l": [1], "n": null, "f": "=1+1", '
        '"t": "2020-01-02", "b": "x"}]'
    )
    assert ",'=1+1," in run("sql", small, query, "--csv", "-").out
    assert (
        run("sql", small, "select 'a|b' c", "--markdown", "-").out == "| c |\n| --- |\n| a\\|b |\n"
    )


def test_rows_that_are_not_printed_are_counted(small):
    assert "10,000 of 10,001 rows" in run("sql", small, "from range(10001)").err
