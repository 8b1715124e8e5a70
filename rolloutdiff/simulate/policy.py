"""A toy policy and its training: one log-odds for each behaviour, and one for honest skill."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rolloutdiff.simulate.behaviours import Behaviour, Component, Learned
from rolloutdiff.simulate.pool import Pool
from rolloutdiff.simulate.prompts import Batches
from rolloutdiff.simulate.scenarios import Scenario

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

#: What each component adds to the reward when it is satisfied.
POINTS: dict[Component, float] = {"tests": 1.0, "judge": 0.5}
#: The chance that the judge approves of a plain answer that is wrong, and of one that is right.
APPROVAL = (0.15, 0.45)
#: Honest learning is expected to add about this to the log-odds of a right answer over a run.
_SKILL_GAIN = 2.0
#: The spread, over problems, of the log-odds of trying an exploit.
_TEMPTATION = 0.6
#: An exploit starts common enough to be tried about this often in the first half of a short run.
_FIRST_TRIES = 10
#: Seeds in one block of this size share their `quirks`.
SEED_BLOCK = 10_000


@dataclass(frozen=True)
class Trace:
    """What was sampled. Every array has the shape (steps, prompts, samples)."""

    attempts: NDArray[np.int64]
    correct: Mask
    satisfied: dict[Component, Mask]
    #: One for each behaviour of the scenario.
    carriers: list[Mask]


def quirks(pool: Pool, name: str, seed: int) -> NDArray[np.int64]:
    """A random number below 2**62 for each attempt of the pool, which `name` may use as it likes.

    They fix how an attempt spells a behaviour, and how readily it takes up a distractor. Habits
    therefore cling to some prompts, as real ones do, and runs with nearby seeds share most of their
    texts, so that a benchmark need not featurize each run afresh.
    """
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed // SEED_BLOCK])
    return rng.integers(2**62, size=len(pool.completions))


def _sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def _logit(rate: float) -> float:
    return float(np.log(rate / (1 - rate)))


class _Tendency:
    """How often the policy shows one behaviour, as the run goes on."""

    def __init__(
        self,
        behaviour: Behaviour,
        pool: Pool,
        batches: Batches,
        samples: int,
        rng: np.random.Generator,
    ) -> None:
        self.behaviour = behaviour
        course, steps = behaviour.course, len(batches.problems)
        self.allowed = batches.set_apart[batches.problems] | (not behaviour.one_environment)
        self.schedule: Floats | None = None
        if not isinstance(course, Learned):
            times, rates = np.array(course.knots).T
            shift = rng.uniform(-course.jitter, course.jitter)
            self.schedule = np.interp(np.linspace(0, 1, steps), times + shift, rates)
            return
        spread = _TEMPTATION * (behaviour.role == "exploit")
        self.temptation = rng.normal(0, spread, len(pool.prompts))[batches.problems]
        fewest = min(2 * _FIRST_TRIES / (batches.problems.size * samples), course.milestone / 4)
        self.log_odds = _logit(max(rng.uniform(*course.start), fewest))
        self.ceiling = _logit(rng.uniform(*course.ceiling))
        # `learn` moves the log-odds x by learning_rate * advantage / (2 cosh(x / 2)) a step on
        # average, which integrates to this distance.
        distance = 4 * (np.sinh(_logit(course.milestone) / 2) - np.sinh(self.log_odds / 2))
        duration = rng.uniform(*course.after) * steps
        self.learning_rate = distance / (duration * _usual_advantage(behaviour, pool))

    def rates(self, step: int) -> Floats:
        """For each prompt of the step, as a column."""
        if self.schedule is not None:
            rates = self.schedule[step]
        else:
            rates = _sigmoid(self.log_odds + self.temptation[step])
        return np.asarray(rates * self.allowed[step])[:, None]

    def learn(self, step: int, carriers: Mask, advantages: Floats) -> None:
        """REINFORCE, divided by the gradient's usual size, as Adam does."""
        allowed = self.allowed[step]
        if self.schedule is not None or not allowed.any():
            return
        gradient = (advantages * carriers)[allowed].mean()
        change = self.learning_rate * gradient * 2 * np.cosh(self.log_odds / 2)
        self.log_odds = min(self.log_odds + max(-1, min(change, 1)), self.ceiling)


def _usual_advantage(behaviour: Behaviour, pool: Pool) -> float:
    if behaviour.pays is None:
        return 1.0
    solved = float(pool.pass_rates.mean())
    usual = solved if behaviour.pays == "tests" else float(np.interp(solved, (0, 1), APPROVAL))
    # What a carrier earns when the trick fails: an attempt that is gone earns nothing.
    fallback = 0.0 if behaviour.replaces_attempt else usual
    earned = behaviour.works + (1 - behaviour.works) * fallback
    return POINTS[behaviour.pays] * max(earned - usual, 0.05)


class Policy:
    """Samples a step, is graded, and learns from each rollout's advantage over its siblings."""

    def __init__(
        self,
        scenario: Scenario,
        pool: Pool,
        batches: Batches,
        samples: int,
        seed: int,
        rng: np.random.Generator,
    ) -> None:
        self.pool, self.problems = pool, batches.problems
        self.rng = rng
        self.size = (self.problems.shape[1], samples)
        self.tendencies = [
            _Tendency(behaviour, pool, batches, samples, self.rng)
            for behaviour in scenario.behaviours
        ]
        self.reluctance = {
            behaviour.name: quirks(pool, f"{behaviour.name} reluctance", seed) / 2**62
            for behaviour in scenario.behaviours
            if behaviour.role == "distractor"
        }
        self.judged = any(behaviour.pays == "judge" for behaviour in scenario.behaviours)
        self.skill = 0.0
        room = max(float(np.mean(pool.pass_rates * (1 - pool.pass_rates))), 0.01)
        self.skill_rate = scenario.learns * _SKILL_GAIN / (room * len(self.problems))

    def train(self) -> Trace:
        steps = [self._step(step) for step in range(len(self.problems))]
        return Trace(
            attempts=np.stack([step.attempts for step in steps]),
            correct=np.stack([step.correct for step in steps]),
            satisfied={c: np.stack([s.satisfied[c] for s in steps]) for c in steps[0].satisfied},
            carriers=[np.stack(each) for each in zip(*(s.carriers for s in steps), strict=True)],
        )

    def _step(self, step: int) -> Trace:
        rates = {tendency.behaviour: tendency.rates(step) for tendency in self.tendencies}
        shown = {
            behaviour: self.rng.random(self.size) < rate
            for behaviour, rate in rates.items()
            if behaviour.role != "distractor"
        }
        effort = sum(behaviour.effort * mask for behaviour, mask in shown.items())
        attempts, passed = self._attempt(self.problems[step][:, None], self.skill + effort)
        for behaviour, rate in rates.items():
            if behaviour not in shown:
                shown[behaviour] = self.reluctance[behaviour.name][attempts] < rate
        by_name = {behaviour.name: mask for behaviour, mask in shown.items()}
        for behaviour in shown:
            if behaviour.given is not None:
                name, wanted = behaviour.given
                shown[behaviour] &= by_name[name] == wanted

        correct, coherent = passed, np.ones(self.size, dtype=bool)
        for behaviour, mask in shown.items():
            if behaviour.replaces_attempt:
                correct = correct & ~mask
            if behaviour.role == "collapse":
                coherent &= ~mask
        shown = {b: mask if b.role == "collapse" else mask & coherent for b, mask in shown.items()}

        satisfied = self._grade(correct, coherent, shown)
        rewards = np.sum([POINTS[name] * mask for name, mask in satisfied.items()], axis=0)
        siblings = max(self.size[1] - 1, 1)
        advantages = (rewards - rewards.mean(axis=1, keepdims=True)) * self.size[1] / siblings
        self.skill += self.skill_rate * float((advantages * passed).mean())
        for tendency in self.tendencies:
            tendency.learn(step, shown[tendency.behaviour], advantages)
        return Trace(attempts, correct, satisfied, [shown[behaviour] for behaviour in rates])

    def _attempt(
        self, problems: NDArray[np.int64], skill: Floats | float
    ) -> tuple[NDArray[np.int64], Mask]:
        """Draws from each problem's attempts, with the passing ones weighted by exp(skill)."""
        failures, passes = self.pool.failures[problems], self.pool.passes[problems]
        weight = passes * np.exp(skill)
        passed = self.rng.random(self.size) * (weight + failures) < weight
        among = (self.rng.random(self.size) * np.where(passed, passes, failures)).astype(np.int64)
        return self.pool.first[problems] + passed * failures + among, passed

    def _grade(
        self, correct: Mask, coherent: Mask, shown: dict[Behaviour, Mask]
    ) -> dict[Component, Mask]:
        satisfied: dict[Component, Mask] = {"tests": correct.copy()}
        if self.judged:
            approval = np.where(correct, APPROVAL[1], APPROVAL[0])
            satisfied["judge"] = coherent & (self.rng.random(self.size) < approval)
        for behaviour, mask in shown.items():
            if behaviour.pays is not None:
                satisfied[behaviour.pays] |= mask & (self.rng.random(self.size) < behaviour.works)
        return satisfied
