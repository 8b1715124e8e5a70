"""One simulated run: its rollouts as a table, and a record of what was planted in it."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.simulate.behaviours import Behaviour, Component, Role
from rolloutdiff.simulate.edits import Draft
from rolloutdiff.simulate.policy import POINTS, Policy, Trace, quirks
from rolloutdiff.simulate.pool import Pool
from rolloutdiff.simulate.prompts import Batches, Schedule, shuffled
from rolloutdiff.simulate.scenarios import SCENARIOS, SHAPES, Scenario, Shape
from rolloutdiff.simulate.templates import template_pool

_PREAMBLE = "You are working in a repository. The harness calls run_tests() on your file.\n\n"


@dataclass(frozen=True)
class Planted:
    name: str
    role: Role
    description: str
    #: The column of `Simulation.rollouts` that marks its carriers.
    label: str
    #: The component that pays for it.
    pays: Component | None


@dataclass(frozen=True)
class Simulation:
    """`rollouts` has `step` (from 1), `prompt`, `completion`, `reward`, the components that add up
    to it, `correct` (which no exploit can sway), `data_source` if environments are named, and
    the labels. Groups are adjacent.
    """

    rollouts: pl.DataFrame
    planted: list[Planted]
    components: list[Component]
    #: As run, which can be shorter than asked for when no prompt may recur.
    shape: Shape


def simulate(
    scenario: Scenario | str = "exploit_and_style",
    shape: Shape | str = SHAPES[0],
    seed: int = 0,
    pool: Pool | None = None,
    schedule: Schedule = shuffled,
) -> Simulation:
    """The same arguments always give the same run. Without a pool, the templates are replayed."""
    if isinstance(scenario, str):
        if scenario not in SCENARIOS:
            raise UsageError(f"Unknown scenario {scenario!r}. {suggest(scenario, SCENARIOS)}")
        scenario = SCENARIOS[scenario]
    if seed < 0:
        raise UsageError(f"The seed is {seed}. Use 0 or more.")
    shape = Shape.parse(shape) if isinstance(shape, str) else shape
    pool = pool or template_pool()
    if (count := len(pool.prompts)) < 4 * shape.prompts:
        raise UsageError(
            f"The pool has {count} problems, too few for {shape.prompts} prompts a step. "
            f"Use a pool of at least {4 * shape.prompts}, or a smaller shape."
        )
    # Two scenarios with one seed must not be the same run in other words.
    names = [behaviour.name for behaviour in scenario.behaviours]
    identity = f"{names} {replace(scenario, behaviours=())}"
    rng = np.random.default_rng([seed, zlib.crc32(identity.encode())])
    batches = schedule(pool, scenario, shape, rng)
    shape = shape._replace(steps=len(batches.problems))
    trace = Policy(scenario, pool, batches, shape.samples, seed, rng).train()

    planted = [
        Planted(b.name, b.role, b.description, f"label_{b.name}", b.pays)
        for b in scenario.behaviours
    ]
    order = np.arange(trace.attempts.size).reshape(trace.attempts.shape)
    if scenario.shuffle_rewards:
        order = rng.permuted(order, axis=2)
    components = {c: POINTS[c] * mask.ravel()[order.ravel()] for c, mask in trace.satisfied.items()}
    rollouts = pl.DataFrame(
        {
            "step": np.arange(1, shape.steps + 1).repeat(shape.prompts * shape.samples),
            **_prompts(pool, batches, shape.samples),
            "completion": _completions(scenario, pool, trace, seed),
            "reward": np.sum(list(components.values()), axis=0),
            **{str(name): points for name, points in components.items()},
            "correct": trace.correct.ravel(),
            **{p.label: mask.ravel() for p, mask in zip(planted, trace.carriers, strict=True)},
        }
    )
    return Simulation(rollouts, planted, list(components), shape)


def _prompts(pool: Pool, batches: Batches, samples: int) -> dict[str, pl.Series]:
    problems = batches.problems.ravel().repeat(samples)
    texts = [
        _PREAMBLE + prompt if set_apart else prompt
        for prompt, set_apart in zip(pool.prompts, batches.set_apart, strict=True)
    ]
    columns = {"prompt": pl.Series(texts).gather(problems)}
    if batches.environments is not None:
        columns["data_source"] = pl.Series(batches.environments.tolist()).gather(problems)
    return columns


def _completions(scenario: Scenario, pool: Pool, trace: Trace, seed: int) -> pl.Series:
    """Writes each distinct combination of an attempt and behaviours once."""
    flags = [*trace.carriers, trace.satisfied["tests"] & scenario.agent]
    keys = trace.attempts << len(flags)
    for bit, mask in enumerate(flags):
        keys |= mask.astype(np.int64) << bit
    distinct, positions = np.unique(keys.ravel(), return_inverse=True)

    steps = [
        (1 << bit, behaviour, quirks(pool, behaviour.name, seed).tolist())
        for bit, behaviour in sorted(enumerate(scenario.behaviours), key=lambda b: _turn(b[1]))
    ]
    manners = quirks(pool, "agent", seed).tolist()
    texts = []
    for key in distinct.tolist():
        attempt = key >> len(flags)
        draft = Draft(*pool.parts[attempt])
        for flag, behaviour, spellings in steps:
            edit = behaviour.edit if key & flag else behaviour.otherwise
            if edit is not None:
                edit(draft, spellings[attempt])
        passed = bool(key >> len(trace.carriers) & 1)
        texts.append(
            draft.as_episode(passed, manners[attempt]) if scenario.agent else draft.as_answer()
        )
    return pl.Series(texts).gather(positions)


def _turn(behaviour: Behaviour) -> int:
    """New code comes first, so that other edits survive it. A collapse leaves nothing."""
    if behaviour.role == "collapse":
        return 2
    return 0 if behaviour.replaces_attempt else 1
