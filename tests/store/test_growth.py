import numpy as np

from rolloutdiff import store
from rolloutdiff.config import Selection
from rolloutdiff.simulate import simulate, write_verl
from rolloutdiff.store import loading
from rolloutdiff.store.growth import GrowingIndex


def test_an_extended_index_is_the_one_that_would_be_built(tmp_path, monkeypatch):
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
