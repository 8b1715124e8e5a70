import pytest

from tests.cli.helpers import write_rows
from tests.viewer.helpers import Viewer, gushing_rows


@pytest.fixture(scope="session")
def gushing(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("viewer") / "gushing.jsonl", gushing_rows())


@pytest.fixture(scope="session")
def viewer(gushing):
    return Viewer(gushing)
