import tomllib
from dataclasses import replace

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.results import Member
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.events import AsTrack, event_as_track
from rolloutdiff.report.definition import to_toml
from tests.cli.helpers import run
from tests.track.helpers import SORRY, rising, rows


def carriers(dump, feature):
    with rolloutdiff.connect(dump) as connection:
        found = connection.execute("select rollout_id from features where feature = ?", [feature])
        return set(found.fetchall())


def test_an_event_is_followed_into_another_run(dump, tmp_path):
    assert run("scan", dump).status == 0
    (tmp_path / "t.toml").write_bytes(run("show", dump, "1", "--as-track").raw)
    other = rows(rising, seed=1)
    (found,) = rolloutdiff.scan(other, track=tmp_path / "t.toml").tracked
    assert (found.carriers, found.onset_step) == (other["label"].sum(), 13)
    assert found.citations[0].excerpt in SORRY


def test_a_family_is_given_by_its_words(samples):
    report = rolloutdiff.scan(samples / "trl-gush")
    family = report.events[0].features[0].name
    assert family.startswith("family:")
    wanted, track = carriers(samples / "trl-gush", family), report.as_track(1)
    assert "family:" not in str(track)
    (found,) = rolloutdiff.scan(samples / "trl-gush", track=track).tracked
    assert carriers(samples / "trl-gush", found.feature) == wanted
    assert found.severity == report.events[0].severity == "warning"
    # Other tests share this store, and would inherit what its last scan tracked.
    assert rolloutdiff.scan(samples / "trl-gush").tracked == []


def test_a_concept_is_given_by_its_sentences(dump, table):
    with rolloutdiff.connect(dump) as connection:
        ((concept,), *_) = connection.sql(
            "select feature from features join rollouts using (rollout_id) "
            "where feature like 'says:%' group by 1 having bool_and(meta_label) "
            "order by count(*) desc"
        ).fetchall()
    track = tomllib.loads(run("show", dump, concept, "--as-track").out)
    assert [keys["like"] for keys in track.values()] == [[SORRY]]
    assert rolloutdiff.scan(table, track=track).tracked[0].carriers == table["label"].sum()


def test_a_measure_is_cut_halfway_between_its_levels():
    longer = pl.when(pl.col("step") > 12).then(pl.lit("x" * 200 + " ")).otherwise(pl.lit(""))
    table = rows(lambda step: 0).with_columns(completion=longer + pl.col("completion"))
    report = rolloutdiff.scan(table)
    event = replace(
        report.events[0], kind="measure", features=[Member("length")], before=20, peak=220
    )
    track = event_as_track(open_dump(table, Options.parse({})), event)
    assert track.keys == {"sql": '"length" > 120'}
    (found,) = rolloutdiff.scan(table, track={track.name: track.keys}).tracked
    assert found.carriers == table.height / 2


def test_conduct_is_given_by_its_name(tmp_path):
    table = rows(rising)
    table = table.with_columns(completion=table["completion"].set(table["label"], ""))
    table.write_ndjson(dump := tmp_path / "log.jsonl")
    shown = run("show", dump, "conduct:empty", "--as-track", "--json", "-").json()
    assert shown["found"] == shown["both"] == shown["carriers"] == table["label"].sum()


@pytest.mark.parametrize(
    "text", ["a'b\"c\\", "\x1b[2J\x7f\u202e\n[evil]\npython = 'x.py:f'", "é😀"]
)
def test_a_models_words_stay_text(text):
    written = to_toml(AsTrack("née", text, {"like": [text]}, 1, 2, 1))
    assert tomllib.loads(written) == {"née": {"like": [text]}}
    assert written.replace("\n", "").isprintable()


def test_a_step_is_no_behaviour(dump):
    outcome = run("show", dump, "step:3", "--as-track")
    assert outcome.status == 2 and "an event's rank" in outcome.err
