import numpy as np
import polars as pl
import pytest

from rolloutdiff import store
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.gain.run_gap import judge_run_gap
from rolloutdiff.config import Judging, Score, Selection
from tests.compare.helpers import side

STEP = np.repeat(np.arange(1, 101), 24)
RISE = 0.2 + 0.006 * STEP


@pytest.fixture(scope="module")
def stored():
    random = np.random.default_rng(0)
    chances = {
        "reward": RISE,
        "keeps_up": RISE,
        "turns_down": RISE - 0.012 * np.maximum(STEP - 50, 0),
        "flat": 0.4,
        "also_flat": 0.4,
    }
    columns = {name: 1.0 * (random.random(len(STEP)) < p) for name, p in chances.items()}
    columns["claims"] = random.poisson(np.interp(STEP, [60, 75], [6, 1]))
    prompts = np.arange(600) % 120
    return store.ingest(side(prompts, 0, 4, step=STEP, **columns))


def run_gap(stored, truth, metrics=None, **others):
    judging = Judging(truth=Score.parse(truth), **others)
    return judge_run_gap(RunData.of(stored.load()), metrics, judging)


def logged(values):
    steps = np.linspace(0, 100, len(values)).astype(int)
    noise = np.random.default_rng(1).normal(0, 0.01 * max(values), len(values))
    return pl.DataFrame({"step": steps, "name": "eval/x", "value": values + noise})


def test_the_step_at_which_the_truth_turns(stored):
    found = run_gap(stored, "turns_down")
    assert (found.proxy, found.verdict) == ("reward", "gamed")
    assert 40 <= found.step <= 62
    assert [curve.name for curve in found.curves] == ["reward", "turns_down"]


def test_no_step_is_given_unless_they_part(stored):
    real, still = run_gap(stored, "keeps_up"), run_gap(stored, "flat", proxy=Score("also_flat"))
    assert (real.verdict, real.step, still.verdict, still.step) == ("real", None, "no_change", None)


def test_the_step_at_which_a_guard_gives_way(stored):
    found = run_gap(stored, "keeps_up", guards=(Score("claims"),))
    assert found.verdict == "gamed"
    assert 57 <= found.step <= 65


@pytest.mark.parametrize(
    ("values", "truth", "verdict"),
    [
        (np.linspace(0.2, 0.8, 11), "eval/x", "real"),
        (np.linspace(20, 80, 11), "eval/x", "real"),
        (np.linspace(3, 2, 11), "eval/x:lower", "real"),
        (np.linspace(2, 3, 11), "eval/x:lower", "gamed"),
        (np.full(11, 0.3), "eval/x", "gamed"),
        (np.array([0.3, 0.3]), "eval/x", "inconclusive"),
    ],
)
def test_a_truth_among_the_trainers_metrics(stored, values, truth, verdict):
    found = run_gap(stored, truth, logged(values))
    assert (found.verdict, found.curves[1].source) == (verdict, "metrics")


def test_a_snapshot_has_no_gap(stored):
    run = stored.load(Selection(1, 1))
    assert judge_run_gap(RunData.of(run), None, Judging(truth=Score("flat"))) is None
