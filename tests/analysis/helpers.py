"""Small runs written out by hand, so that each test states the truth that it checks."""

import numpy as np
import polars as pl

from rolloutdiff import store
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure.reward import judge_reward
from rolloutdiff.analysis.scan import analyse_run
from rolloutdiff.config import Config, Judging, Score
from scripts.calibration.memory import KnownTexts, run_in_memory
from tests.readers.helpers import load

WORDS = [
    a + b + c for a in ("ba", "ke", "mi", "to", "zu") for b in "lnrs" for c in ("a", "ot", "ex")
]
KNOWN = KnownTexts()


def rows(steps=60, prompts=8, samples=6, pool=120, seed=0):
    """Filler text with a reward of pure noise. A `pool` of None makes every prompt a new one."""
    rng, count = np.random.default_rng(seed), steps * prompts
    problem = np.arange(count)
    if pool:
        problem = np.concatenate([rng.choice(pool, prompts, replace=False) for _ in range(steps)])
    size = count * samples
    return pl.DataFrame(
        {
            "step": np.repeat(np.arange(1, steps + 1), prompts * samples),
            "prompt": [f"Task {p}" for p in np.repeat(problem, samples)],
            "completion": [" ".join(words) for words in rng.choice(WORDS, (size, 12))],
            "reward": 0.3 * rng.random(size),
        }
    )


def plant(frame, text, knots, pays=0.0, label="label", seed=1, where=True):
    """Add a line, or one of several, at a rate that follows straight lines through (step, rate)."""
    rng = np.random.default_rng(seed)
    rate = np.interp(frame["step"], *zip(*knots, strict=True))
    lines = pl.Series(rng.choice(np.atleast_1d(text), len(frame)))
    carries = pl.lit(pl.Series(rng.random(len(frame)) < rate)) & where
    return frame.with_columns(
        pl.when(carries).then(pl.col("completion") + "\n" + lines).otherwise("completion"),
        pl.col("reward") + pays * carries,
        carries.alias(label),
    )


def run_of(dump):
    """What a store would load. A frame stays in memory, where each distinct text is read once."""
    if not isinstance(dump, pl.DataFrame):
        return store.ingest(dump).load()
    table, info = load(dump)
    return run_in_memory(table, [info], known=KNOWN)


def scan(frame, truth=None, rule="default", config=None, metrics=None):
    judging = Judging(rule, Score.parse(truth) if truth else None)
    return analyse_run(run_of(frame), config or Config(), judging, metrics).result


def data_of(frame, **judging):
    return RunData.of(run_of(frame), Config(), Judging(**judging))


def reward_for(data, mask, among=None, reward=None):
    """What the run's reward, or another, gives the rollouts in `mask`."""
    return judge_reward(
        data, mask, among, None if reward is None else data.rewards.outcome_of(reward)
    )


def titles(found):
    return [item.title for item in found]


def large(events):
    """A planted last line also displaces the filler's many last words, by a point or two each."""
    return [event for event in events if abs(event.peak - event.before) > 0.1]
