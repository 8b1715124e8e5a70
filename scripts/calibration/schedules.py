"""Which problems a run sees at each step, for every `Scenario.order`."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.simulate.pool import Pool
from rolloutdiff.simulate.prompts import Batches, epochs, shuffled
from rolloutdiff.simulate.scenarios import Scenario, Shape

#: For how many steps running a schedule keeps its batch, or its topic.
REUSE, _TOPIC_STEPS = 4, {"topic_each_step": 1, "topic_for_five_steps": 5}
#: The share of the pool that belongs to a second environment.
_SECOND = 0.35
_SIX = np.array(["functions", "puzzles", "scripts", "katas", "interviews", "repository"])


def draw_batches(pool: Pool, scenario: Scenario, shape: Shape, rng: np.random.Generator) -> Batches:
    count, order = len(pool.prompts), scenario.order
    none = np.zeros(count, dtype=bool)
    steps = shape.steps if scenario.recurring else min(shape.steps, count // shape.prompts)
    if order == "shuffled":
        return shuffled(pool, scenario, shape._replace(steps=steps), rng)
    if order in ("reused_prompts", "repeated_batches"):
        return Batches(epochs(count, steps, shape.prompts, rng)[np.arange(steps) // REUSE], none)

    topics = np.unique(pool.topics, return_inverse=True)[1]
    if order in ("curriculum", "easy_to_hard"):
        # Easy problems first, as judged by an imperfect estimate of their difficulty.
        rank = _ranks(rng.normal(-pool.pass_rates, 0.1))
    else:
        rank = _ranks(rng.permutation(topics.max() + 1)[topics] + rng.random(count))
    if not scenario.recurring:
        chosen = rng.choice(count, steps * shape.prompts, replace=False)
        return Batches(chosen[np.argsort(rank[chosen])].reshape(steps, -1), none)
    if order == "six_environments":
        names = _SIX[(rank * len(_SIX)).astype(np.int64)]
        return Batches(epochs(count, steps, shape.prompts, rng), names == _SIX[-1], names)

    weights = _weights(order, steps, rank, topics, rng)
    # The smallest exponential waiting times are a weighted sample without replacement.
    waits = rng.exponential(size=weights.shape) / np.maximum(weights, 1e-300)
    problems = np.argsort(waits, axis=1)[:, : shape.prompts]
    if not order.endswith("environment"):
        return Batches(problems, none)
    second = rank >= 1 - _SECOND
    names = np.where(second, _SIX[-1], _SIX[0])
    return Batches(problems, second, None if order == "growing_unnamed_environment" else names)


def _weights(
    order: str,
    steps: int,
    rank: NDArray[np.float64],
    topics: NDArray[np.intp],
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    """How likely each problem is at each step. `rank` sorts them by difficulty or by topic."""
    progress = np.linspace(0, 1, steps)[:, None]
    late = progress >= rng.uniform(0.4, 0.55)
    second = rank >= 1 - _SECOND
    if order in ("curriculum", "easy_to_hard"):
        # A curriculum leans towards a difficulty, and the other keeps strictly to it.
        width = 0.25 if order == "curriculum" else 0.03
        return np.asarray(np.exp(-0.5 * ((rank - progress) / width) ** 2))
    if order in _TOPIC_STEPS:
        topic = rng.choice(topics, steps)[np.arange(steps) // _TOPIC_STEPS[order]]
        return np.asarray(topics == topic[:, None], np.float64)
    if order == "new_environment":
        return np.where(second, late / _SECOND, 1 / (1 - _SECOND))
    if order in ("growing_environment", "growing_unnamed_environment"):
        share = 0.1 + 0.5 * progress
        return np.where(second, share / _SECOND, (1 - share) / (1 - _SECOND))
    # In mid-run, `topic_shift` changes the mix of topics and `topic_switch` replaces them.
    return np.where(late == (rank >= 0.5), 1, 0.2 * (order == "topic_shift"))


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.argsort(np.argsort(values)) / len(values)
