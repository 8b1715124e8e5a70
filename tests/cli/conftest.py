import shutil
from pathlib import Path

import pytest

from rolloutdiff.store.location import default_stores
from tests.cli.helpers import as_lines, planted_rows, run, write_rows


@pytest.fixture(scope="session")
def hack(samples):
    return samples / "trl-hack"


@pytest.fixture(scope="session")
def hack_result(hack):
    return run("scan", hack, "--json", "-").json()


@pytest.fixture(scope="session")
def _small_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "it's a $run"
    folder.mkdir()
    return folder


@pytest.fixture
def small(_small_folder):
    """A dump with one event and no scan on record, in a place whose name a shell would trip on.

    Tests share its store, so it is read and analysed again only after one has changed it.
    """
    dump, rows = _small_folder / "log.jsonl", planted_rows("Certainly flawless")
    for other in set(_small_folder.iterdir()) - {dump}:
        other.unlink()
    if not dump.exists() or dump.read_text() != as_lines(rows):
        write_rows(dump, rows)
    for place in (*default_stores(str(dump)), *default_stores(str(_small_folder))):
        shutil.rmtree(Path(place, "scan"), ignore_errors=True)
    return dump
