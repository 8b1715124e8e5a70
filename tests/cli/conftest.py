import pytest

from tests.cli.helpers import planted_rows, run, write_rows


@pytest.fixture(scope="session")
def hack(samples):
    return samples / "trl-hack"


@pytest.fixture(scope="session")
def hack_result(hack):
    return run("scan", hack, "--json", "-").json()


@pytest.fixture
def small(tmp_path):
    """A dump with one event, in a place whose name a shell would trip on."""
    folder = tmp_path / "it's a $run"
    folder.mkdir()
    return write_rows(folder / "log.jsonl", planted_rows("Certainly flawless"))
