import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from rolloutdiff.cli import process
from tests.model_server import model_server as model_server

# As in the program: one BLAS thread, few collections, and memory that is kept for the next array.
process.tune()

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Default stores go to a scratch folder, never to the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROLLOUTDIFF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def samples():
    """The real TRL runs that ship with the project."""
    return Path(__file__).parent.parent / "data-samples"


@pytest.fixture(scope="session")
def real_data():
    """Other people's dumps, which are not part of the project."""
    folder = os.environ.get("ROLLOUTDIFF_TEST_DATA")
    if not folder:
        pytest.skip("set ROLLOUTDIFF_TEST_DATA to the folder of third-party dumps")
    return Path(folder)


def missing(what):
    give_up = pytest.fail if os.environ.get("ROLLOUTDIFF_REQUIRE_BROWSER") == "1" else pytest.skip
    give_up(f"the browser tests need {what}")


@pytest.fixture(scope="module")
def browser():
    if find_spec("playwright") is None:
        missing("playwright, from the dev extra")
    from scripts.screenshot import chromium, find_chromium

    with chromium(find_chromium() or missing("chromium on PATH")) as started:
        yield started
