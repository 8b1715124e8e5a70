import pytest

from tests.track.helpers import rising, rows


@pytest.fixture(scope="session")
def table():
    return rows(rising)


@pytest.fixture(scope="session")
def dump(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("track") / "it's a $run.jsonl"
    table.write_ndjson(path)
    return path
