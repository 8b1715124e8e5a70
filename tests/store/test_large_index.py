"""An index that is kept in files gives what one in memory gives."""

import gc
import os

import numpy as np
import pytest

import rolloutdiff
from rolloutdiff import store
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.screen.screening import screen_run
from rolloutdiff.config import Config, Execution, Judging, Selection
from rolloutdiff.errors import StoreError
from rolloutdiff.store import executors, packs, pairs
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.stored_rows import StoredRows
from tests.analysis.helpers import plant, rows
from tests.store.helpers import content, files_of, in_files, ingest, write_dump
from tests.store.test_load import directly, loaded


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Shards cut through the groups."""
    monkeypatch.setattr(packs, "SHARD_ROLLOUTS", 19)
    in_files(monkeypatch, task_pairs=300)
    return ingest(write_dump(tmp_path / "dump"), tmp_path / "store")


def scratch_files(opened):
    return [name for name in files_of(opened.path) if "scratch" in name]


@pytest.mark.parametrize("min_groups", [1, 5, 24, 10**6])
@pytest.mark.parametrize("selection", [Selection(), Selection(2, 6, "trial < 3 or step = 6")])
def test_it_is_what_direct_counting_gives(opened, min_groups, selection):
    run = opened.load(selection, min_groups)
    assert loaded(run) == directly(run, min_groups)
    assert isinstance(run.index.rows, StoredRows) or min_groups > 24


def test_it_is_cut_joined_and_selected_as_an_array_is(opened):
    run = store.load([(opened, Selection(1, 3)), (opened, Selection(3))], min_groups=3)
    index = run.index
    truth = {name: index.carriers(name).tolist() for name in index.names}
    assert loaded(run) == directly(run, 3)
    assert len(index.rows.pieces) > 5
    chosen = np.random.default_rng(0).choice(len(index.names), 40)
    assert [np.flatnonzero(row).tolist() for row in index.matrix(chosen).toarray()] == [
        truth[index.names[feature]] for feature in chosen
    ]
    assert index.matrix([]).shape == (0, index.rollouts)
    added = {index.names[7]: [1, 5], "family:x": [0], "track:none": [], "zz": [2, 3]}
    more = index.with_carriers({name: np.array(own, int) for name, own in added.items()})
    assert {name: more.carriers(name).tolist() for name in more.names} == truth | added
    odd = {name: [row // 2 for row in own if row % 2] for name, own in truth.items()}
    some = index.among(np.arange(1, index.rollouts, 2))
    assert {n: some.carriers(n).tolist() for n in some.names} == {n: r for n, r in odd.items() if r}


def test_a_hash_collision_changes_nothing(opened, monkeypatch):
    expected, good = content(opened), pairs.name_hashes
    monkeypatch.setattr(
        pairs, "name_hashes", lambda names, seed: good(names, seed) // (1 if seed else 1 << 58)
    )
    assert content(opened) == expected


def test_a_scan_gives_the_same_json(monkeypatch, tmp_path):
    praise = ["splendid", "superb", "dazzling", "glorious", "radiant", "sublime"]
    frame = plant(rows(steps=30), praise, [(1, 0.1), (10, 0.1), (30, 0.7)], pays=1.0)
    expected = rolloutdiff.scan(frame, store=tmp_path / "memory", workers=1)
    assert expected.events[0].features[0].name.startswith("family:")
    assert expected.alerts
    in_files(monkeypatch, task_pairs=8000)
    found = rolloutdiff.scan(frame, store=tmp_path / "files", workers=1)
    assert found.to_json() == expected.to_json()


@pytest.mark.slow
def test_workers_screen_it_and_the_driver_reads_none_of_it(monkeypatch):
    frame, config = plant(rows(steps=30), "splendid", [(1, 0), (30, 0.7)], pays=1.0), Config()
    opened = store.ingest(frame, execution=Execution(workers=2))
    expected = screen_run(RunData.of(opened.load(), config, Judging()))
    in_files(monkeypatch, task_pairs=8000)
    monkeypatch.setattr(executors, "POOL_THRESHOLD", 0)
    monkeypatch.setattr(Folder, "read_range", None)
    found = screen_run(RunData.of(opened.load(), config, Judging()))
    assert "text:splendid" in found.shifts.names
    assert (found.shifts.names, found.alerts) == (expected.shifts.names, expected.alerts)


def test_the_files_last_as_long_as_the_index(opened):
    run = opened.load()
    index = run.index.between(3, 9)
    assert len({name[:46] for name in scratch_files(opened)}) == 1
    del run
    gc.collect()
    assert len(index.carriers(index.names[0]))
    del index
    gc.collect()
    assert scratch_files(opened) == []


def test_old_files_are_swept_unless_they_are_in_use(opened):
    run, left = opened.load(), f"cache/scratch-{'0' * 32}-1.bin"
    opened.folder.put(left, b"of a process that was killed")
    for name in scratch_files(opened):
        os.utime(opened.folder.path(name), (0, 0))
    opened.load()
    assert left not in scratch_files(opened)
    assert loaded(run) == directly(run, 5)


def test_files_that_were_removed_are_explained(opened):
    run = opened.load()
    for name in scratch_files(opened):
        opened.folder.delete(name)
    with pytest.raises(StoreError, match="removed or cut short while in use"):
        loaded(run)


def test_a_store_that_cannot_be_written_is_left_alone(opened, monkeypatch):
    monkeypatch.setattr(Folder, "is_writable", lambda _: False)
    run = opened.load()
    assert scratch_files(opened) == []
    assert loaded(run) == directly(run, 5)
