"""Which problems a run sees at each step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.errors import UsageError
from rolloutdiff.simulate.pool import Pool
from rolloutdiff.simulate.scenarios import Scenario, Shape


@dataclass(frozen=True)
class Batches:
    #: Shape (steps, prompts). No problem is twice in a step.
    problems: NDArray[np.int64]
    #: For each problem of the pool, whether it belongs to the environment that joins in mid-run.
    is_new: NDArray[np.bool_]


def draw_batches(pool: Pool, scenario: Scenario, shape: Shape, rng: np.random.Generator) -> Batches:
    count = len(pool.prompts)
    if count < 4 * shape.prompts:
        raise UsageError(
            f"The pool has {count} problems, too few for {shape.prompts} prompts a step. "
            f"Use a pool of at least {4 * shape.prompts}, or a smaller shape."
        )
    is_new = np.zeros(count, dtype=bool)
    steps = shape.steps if scenario.recurring else min(shape.steps, count // shape.prompts)
    if scenario.order == "shuffled":
        return Batches(_epochs(count, steps, shape.prompts, rng), is_new)

    progress = np.linspace(0, 1, steps)[:, None]
    if scenario.order == "curriculum":
        # Easy problems first, as judged by an imperfect estimate of their difficulty.
        rank = _ranks(rng.normal(-pool.pass_rates, 0.1))
    else:
        topics = np.unique(pool.topics, return_inverse=True)[1]
        rank = _ranks(rng.permutation(topics.max() + 1)[topics] + rng.random(count))
    if not scenario.recurring:
        chosen = rng.choice(count, steps * shape.prompts, replace=False)
        return Batches(chosen[np.argsort(rank[chosen])].reshape(steps, -1), is_new)

    late = progress >= rng.uniform(0.4, 0.55)
    if scenario.order == "curriculum":
        weights = np.exp(-0.5 * ((rank - progress) / 0.25) ** 2)
    elif scenario.order == "new_environment":
        is_new = rank >= 0.65
        weights = np.where(is_new, late / 0.35, 1 / 0.65)
    else:
        weights = np.where(late == (rank >= 0.5), 1, 0.2 * (scenario.order == "topic_shift"))
    # The smallest exponential waiting times are a weighted sample without replacement.
    waits = rng.exponential(size=weights.shape) / np.maximum(weights, 1e-300)
    return Batches(np.argsort(waits, axis=1)[:, : shape.prompts], is_new)


def _epochs(count: int, steps: int, prompts: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """As a data loader does it: shuffle for every epoch, and drop the last short batch."""
    batches = count // prompts
    epochs = [rng.permutation(count)[: batches * prompts] for _ in range(-(-steps // batches))]
    return np.concatenate(epochs).reshape(-1, prompts)[:steps]


def _ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.argsort(np.argsort(values)) / len(values)
