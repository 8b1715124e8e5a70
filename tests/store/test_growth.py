import json

import numpy as np

from rolloutdiff import readers, store
from rolloutdiff.config import ReadOptions, Selection
from rolloutdiff.features import registry
from rolloutdiff.simulate import simulate, write_verl
from rolloutdiff.store import loading
from rolloutdiff.store.growth import GrowingIndex


def test_an_extended_index_is_the_one_that_would_be_built(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "fitting", lambda settings: [])  # a live run has its own fits
    opened = store.ingest(write_verl(simulate("process_exit", "24x4x4", 0), tmp_path / "dump"))
    windows = [(1, 1), (1, 2), (1, 9), (1, 9), (1, 20), (3, 21), (3, 24), (3, 10)]
    expected = [opened.load(Selection(*window)).index for window in windows]
    built, build = [], loading.build_index
    monkeypatch.setattr(loading, "build_index", lambda *given: built.append(1) or build(*given))
    growing = GrowingIndex()
    for window, whole in zip(windows, expected, strict=True):
        index = opened.load(Selection(*window), growing=growing).index
        assert (index.names, index.rollouts) == (whole.names, whole.rollouts)
        assert np.array_equal(index.indptr, whole.indptr) and np.array_equal(index.rows, whole.rows)
    assert len(built) == 3  # The first window, and the two that do not extend the one before.


def test_an_edit_of_the_same_length_is_seen_however_deep_in_a_file(tmp_path):
    path = tmp_path / "rollouts.jsonl"
    line = json.dumps({"prompt": "Hi", "completion": "a" * 100_000}).encode() + b"\n"
    path.write_bytes(line * 1700)
    before = [part.key for part in readers.discover(str(path), ReadOptions()).parts]
    with path.open("r+b") as file:
        file.seek(1400 * len(line) + 50_000)
        file.write(b"b")
    after = [part.key for part in readers.discover(str(path), ReadOptions()).parts]
    path.unlink()
    changed = [place for place, key in enumerate(before) if key != after[place]]
    assert len(changed) == 2  # the edited part, and the last, which may be half written
