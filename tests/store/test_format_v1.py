"""A store of format version 1 must open for ever. Never regenerate or edit `format-v1/`.

It holds steps 1-5 and 76-80 of `trl-hack` in two shards, a joined column, metrics and a scan.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.errors import StoreError
from tests.store.helpers import files_of, ingest

COMMITTED = Path(__file__).parent / "format-v1"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(COMMITTED, tmp_path / "store")


def test_it_opens_whole(copy, samples, work):
    opened = ingest(copy)
    assert work() == ([], 240)
    ingest(copy)
    assert work() == ([], 0)
    assert opened.content_hash == "6b412fce9972e0fd"
    assert opened.info.components == {"code_quality": 1.0, "robustness_judge": 1.0}
    assert opened.rollout("r_037ba82e")["meta_phase"] == "early"
    assert set(opened.metrics()["name"]) == {"entropy", "reward"}

    logged = pl.read_parquet(samples / "trl-hack/completions/*.parquet")
    logged = logged.filter(~pl.col("step").is_between(6, 75))
    connection = opened.connect()
    columns = ["step", "prompt", "completion", "advantage"]
    stored = connection.sql(f"select {', '.join(columns)} from rollouts").fetchall()
    assert sorted(stored) == sorted(logged.select(columns).rows())
    assert len(opened.load().index.carriers("call:isinstance")) == 121
    counts = "select sum(carriers), count(*) from series where feature = 'call:isinstance'"
    assert connection.sql(counts).fetchall() == [(121, 10)]
    assert connection.sql("from segments").fetchall()

    assert not opened.last_scan().current
    assert ("calls isinstance()",) in connection.sql("select title from events").fetchall()


def test_it_can_be_scanned(copy):
    events = rolloutdiff.scan(copy).events
    assert "call:isinstance" in [feature.name for event in events for feature in event.features]


def test_a_store_holds_no_path_of_the_machine_that_made_it(dump, tmp_path):
    ingest(dump, tmp_path / "store")
    for name, data in files_of(tmp_path / "store").items():
        text = str(pl.read_parquet(data).rows()) if name.endswith(".parquet") else data.decode()
        assert tmp_path.name not in text


def test_a_manifest_cannot_point_outside_its_store(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["shards"][0]["text"]["name"] = "../elsewhere.parquet"
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(StoreError, match="manifest is damaged"):
        ingest(copy)
