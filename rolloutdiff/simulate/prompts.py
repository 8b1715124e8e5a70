"""Which problems a run sees at each step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.simulate.pool import Pool
from rolloutdiff.simulate.scenarios import Scenario, Shape


@dataclass(frozen=True)
class Batches:
    #: Shape (steps, prompts). No problem is twice in a step.
    problems: NDArray[np.int64]
    #: For each problem of the pool, whether it is in the environment that has prompts, and perhaps
    #: behaviours, of its own.
    set_apart: NDArray[np.bool_]
    #: For each problem of the pool, its environment, if the dump names it.
    environments: NDArray[np.str_] | None = None


Schedule = Callable[[Pool, Scenario, Shape, np.random.Generator], Batches]


def shuffled(pool: Pool, scenario: Scenario, shape: Shape, rng: np.random.Generator) -> Batches:
    if scenario.order != "shuffled":
        raise ValueError(f"The order {scenario.order!r} needs a schedule of its own.")
    count = len(pool.prompts)
    return Batches(epochs(count, shape.steps, shape.prompts, rng), np.zeros(count, dtype=bool))


def epochs(count: int, steps: int, prompts: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """As a data loader does it: shuffle for every epoch, and drop the last short batch."""
    batches = count // prompts
    passes = [rng.permutation(count)[: batches * prompts] for _ in range(-(-steps // batches))]
    return np.concatenate(passes).reshape(-1, prompts)[:steps]
