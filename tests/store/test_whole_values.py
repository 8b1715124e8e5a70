"""The user's code and queries get the dump's values whole, while the index stays small."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.grading import Grader
from rolloutdiff.commands.options import Options
from rolloutdiff.store.folder import open_folder, parquet_bytes
from tests.cli.helpers import planted_rows, run, write_rows
from tests.store.helpers import ingest

LONG = "assert f(1)\n" * 400 + "# the end"
VALUES = {
    "tests": LONG,
    "cases": ["f(1) == 2", "f(2) == 3"],
    "info": {"deep/er": LONG, "none": None, "grid": [[1, 2], [3, 4]]},
    "gts": 12,
    "stdout": "42\n",
}


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    others = VALUES | {"response_ids": list(range(500))}
    rows = [row | others for row in planted_rows("Flawless", steps=4)]
    return write_rows(tmp_path_factory.mktemp("whole") / "log.jsonl", rows)


def scores(dump, grader):
    return set(Grader(grader).score(open_dump(str(dump), Options.of({}))))


def test_a_grader_and_a_tracked_function_get_every_value_as_it_was_logged(dump):
    def grader(completions, **columns):
        return [
            all(columns[k][at] == v for k, v in VALUES.items()) for at in range(len(completions))
        ]

    assert scores(dump, grader) == {1}
    track = {"same": lambda rollout: all(rollout[k] == v for k, v in VALUES.items())}
    assert rolloutdiff.scan(dump, track=track).tracked[0].prevalence == 1
    assert ingest(dump).load().table["meta_tests"].str.len_chars().max() <= 1000


def test_sql_conditions_joins_and_show_see_the_end_of_a_long_cell(dump):
    found = rolloutdiff.connect(dump, where="tests like '%# the end'")
    query = 'select distinct meta_tests, "meta_info.deep/er" from rollouts'
    assert found.sql(query).fetchall() == [(LONG, LONG)]
    labels = pl.DataFrame({"tests": [LONG], "weak": [True]})
    joined = rolloutdiff.connect(dump, join=labels, on="tests")
    ((rollout, weak),) = joined.sql(
        "select min(rollout_id), min(meta_weak) from rollouts"
    ).fetchall()
    assert (
        weak and run("show", dump, rollout, "--json", "-").json()["rollout"]["meta_tests"] == LONG
    )


def test_a_token_level_list_stops_even_a_grader_that_catches_errors(dump):
    def grader(completions, response_ids):
        try:
            return [len(ids) for ids in response_ids]
        except Exception:
            return [0] * len(completions)

    with pytest.raises(rolloutdiff.RolloutdiffError, match="no list of over 128 numbers"):
        scores(dump, grader)


def test_a_cell_that_an_earlier_release_cut_is_never_given_silently(tmp_path):
    store = shutil.copytree(Path(__file__).parent / "format-v2", tmp_path / "store")
    manifest = json.loads((store / "manifest.json").read_text())
    name = manifest["index"]["name"]
    cut = pl.read_parquet(store / name).with_columns(meta_tests=pl.lit(LONG[:1000]))
    written = open_folder(str(store)).write(name, parquet_bytes(cut))
    manifest["index"] |= {"size": written.size, "crc32": written.crc32}
    (store / "manifest.json").write_text(json.dumps(manifest))

    assert scores(store, lambda completions, **columns: [1] * len(completions)) == {1}
    with pytest.raises(rolloutdiff.RolloutdiffError, match="only the first 1,000 characters"):
        scores(store, lambda tests: [each.endswith("end") for each in tests])
    assert "only the first 1,000" in run("sql", store, "select meta_tests from rollouts").err


def test_sql_and_connect_see_the_whole_dump_after_a_scan_of_a_part(dump):
    report = rolloutdiff.scan(dump, steps="3:", where="sample < 2")
    query = "select count(*) as n from rollouts"
    assert report.connect().sql(query).fetchall() == [(40,)]
    assert rolloutdiff.connect(dump).sql(query).fetchall() == [(160,)]
    assert run("sql", dump, query, "--json", "-").json() == [{"n": 160}]
    assert run("sql", dump, query, "--steps", "4", "--json", "-").json() == [{"n": 40}]
