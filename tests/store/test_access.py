"""A store is no more readable than its dump."""

import os
import tempfile
from pathlib import Path

import polars as pl
import pytest

import rolloutdiff
from tests.store.helpers import ingest, step_rows, write_dump


@pytest.fixture
def public():
    """Unlike pytest's own folders, one that everyone can read."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
    os.umask(umask)


def modes(folder):
    return {path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize(
    ("name", "mode", "left"),
    [("dump/1.jsonl", 0o600, {0}), ("dump", 0o700, {0}), ("dump/1.jsonl", 0o640, {0o050, 0o040})],
)
def test_a_store_loses_what_its_dump_does_not_allow(public, name, mode, left):
    dump = write_dump(public / "dump", steps=[1, 2])
    ingest(dump, public / "store")
    assert modes(public / "store") == {0o055, 0o044}
    (public / name).chmod(mode)
    rolloutdiff.scan(write_dump(dump, steps=[3]), store=public / "store")
    ingest(public / "store", public / "copy")
    assert modes(public / "store") == modes(public / "copy") == left


def test_what_comes_from_memory_is_private(public, monkeypatch):
    monkeypatch.setenv("ROLLOUTDIFF_CACHE", str(public))
    labels = pl.DataFrame({"trial": [0], "grade": [1]})
    rolloutdiff.connect(pl.DataFrame(step_rows(1)), join=labels, on="trial")
    assert [modes(folder) for folder in public.iterdir()] == [{0}, {0}]
