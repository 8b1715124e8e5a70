"""A store of format version 2 must open for ever. Never regenerate or edit `format-v2/`.

It is `format-v1/` after one scan by release 2, with its fits.
"""

import json
import shutil
from pathlib import Path

from tests.store.helpers import ingest

COMMITTED = Path(__file__).parent / "format-v2"


def test_it_opens_whole(tmp_path):
    assert json.loads((COMMITTED / "manifest.json").read_text())["format_version"] == 2
    opened = ingest(shutil.copytree(COMMITTED, tmp_path / "store"))
    assert opened.table().height == 240
    assert opened.rollout("r_037ba82e")["meta_phase"] == "early"
    assert set(opened.metrics()["name"]) == {"entropy", "reward"}
    assert len(opened.load().index.carriers("call:isinstance")) == 121
    assert opened.table()["capital_share"].is_between(0, 1).all()  # a measure that it lacked
    assert json.loads(opened.last_scan().result_json)["events"]
    connection = opened.connect()
    for view in ("rollouts", "features", "segments", "series", "events", "citations"):
        assert connection.sql(f"from {view} limit 1").fetchall(), view
