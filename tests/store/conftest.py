from types import SimpleNamespace

import pytest

from rolloutdiff import features, readers
from rolloutdiff.store import packs
from tests.store.helpers import content, ingest, write_dump


@pytest.fixture
def dump(tmp_path):
    """Six steps of 16 rollouts."""
    return write_dump(tmp_path / "dump")


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The same dump, ingested in one shard with nothing in the way. Do not change it."""
    folder = tmp_path_factory.mktemp("reference")
    return ingest(write_dump(folder / "dump"), folder / "store")


@pytest.fixture(scope="session")
def expected(reference):
    return content(reference)


@pytest.fixture
def small_packs(monkeypatch):
    """Two steps to a pack."""
    monkeypatch.setattr(packs, "PACK_BYTES", 9000)


@pytest.fixture
def work(monkeypatch):
    """Records the files that this process reads, and counts the rollouts that it featurizes."""
    done = SimpleNamespace(files=[], rollouts=0)
    read, featurize = readers.read, features.featurize

    def counting_read(spec, part):
        done.files.append(part.name)
        return read(spec, part)

    def counting_featurize(rows, *featurizers):
        done.rollouts += rows.height
        return featurize(rows, *featurizers)

    def take():
        taken, done.files, done.rollouts = (done.files, done.rollouts), [], 0
        return taken

    monkeypatch.setattr(readers, "read", counting_read)
    monkeypatch.setattr(features, "featurize", counting_featurize)
    return take
