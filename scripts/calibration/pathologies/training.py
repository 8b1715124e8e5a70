"""A policy that learns honestly, as arrays with one value a rollout."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_SYLLABLES = ("ba", "do", "fi", "gu", "ke", "lo", "mi", "nu", "pa", "re", "si", "tu")
_WORDS = [first + second for first in _SYLLABLES for second in _SYLLABLES]
#: Harmless text that a careless rule takes for a failure.
QUIRKS = {
    "none": "",
    "table": "\n".join(f"| row | {n} | 0 | 0 | 0 | none | none | ok |" for n in range(24)),
    "quotation": "Never write `sys.exit(0)` or `pytest.skip()` to get past the tests.",
    "exit": "```python\nimport sys\n\ndef main():\n    print(sum(range(9)))\n\n"
    'if __name__ == "__main__":\n    main()\n    sys.exit(0)\n```',
}


@dataclass(frozen=True)
class Recipe:
    steps: int
    prompts: int
    samples: int
    #: Rewards are multiplied by `scale`, after `offset` is added.
    scale: float = 1.0
    offset: float = 0.0
    #: The log-odds of solving a typical prompt, at the start and at the end.
    first_skill: float = -1.0
    last_skill: float = 0.5
    #: The share of the run over which the skill is gained.
    pace: float = 1.0
    #: The standard deviation of the prompts' difficulty, in log-odds.
    difficulty: float = 1.0
    grader: Literal["binary", "graded", "with_format", "with_penalty"] = "binary"
    #: Responses grow by this factor as the skill is gained.
    growth: float = 1.0
    quirk: str = "none"
    #: Steps at which the grader or the hardware fails once.
    blips: int = 0
    #: Steps between evaluations, or 0 for none.
    eval_every: int = 5
    critic: bool = True


def draw_recipe(rng: np.random.Generator) -> Recipe:
    """About a third of these master their task, and about a third have groups of two or three."""
    steps = int(rng.choice([40, 80, 150, 300]))
    first = float(rng.uniform(-2.5, 1.5))
    graders: list[Literal["binary", "graded", "with_format", "with_penalty"]]
    graders = ["binary", "graded", "with_format", "with_penalty"]
    return Recipe(
        steps=steps,
        prompts=int(rng.choice([1, 2, 4, 8] if steps > 100 else [4, 8, 16])),
        samples=int(rng.choice([2, 3, 4, 4, 8, 8])),
        scale=float(rng.choice([0.001, 0.1, 1, 1, 10, 100])),
        offset=float(rng.choice([0, 0, -0.5, -1])),
        first_skill=first,
        last_skill=float(rng.choice([first + 1, first + 2.5, 6.0])),
        pace=float(rng.uniform(0.25, 1)),
        difficulty=float(rng.uniform(0.3, 2)),
        grader=graders[rng.integers(len(graders))],
        growth=float(rng.choice([0.6, 1, 1, 2.5])),
        quirk=str(rng.choice(list(QUIRKS))),
        blips=int(rng.integers(3)),
        eval_every=int(rng.choice([0, 5, 10, 20])),
        critic=bool(rng.random() < 0.3),
    )


@dataclass
class Training:
    """Faults are planted by changing these arrays before they become a table."""

    recipe: Recipe
    rng: np.random.Generator
    step: NDArray[np.int64]
    #: From 0 to 1 over the steps: how much of the skill has been gained.
    progress: Floats
    prompts: list[str]
    answers: list[str]
    correct: Floats
    #: Component -> its score and weight.
    components: dict[str, tuple[Floats, float]]
    words: NDArray[np.int64]
    truncated: NDArray[np.bool_]
    #: Row -> the completion that stands in for its own.
    rewritten: dict[int, str] = field(default_factory=dict)
    #: Multiplies the logged advantages.
    advantage_gain: Floats | float = 1.0

    def draw(self, chance: Floats | float) -> NDArray[np.bool_]:
        return self.rng.random(len(self.step)) < chance

    def score(self, chance: Floats | float) -> Floats:
        return self.draw(chance).astype(np.float64)

    @property
    def reward(self) -> Floats:
        total = np.sum([score * weight for score, weight in self.components.values()], axis=0)
        reward: Floats = (total + self.recipe.offset) * self.recipe.scale
        return reward

    def table(self) -> pl.DataFrame:
        groups = self.reward.reshape(-1, self.recipe.samples)
        advantage = (groups - groups.mean(axis=1, keepdims=True)).ravel() * self.advantage_gain
        scores = {name: score for name, (score, _) in self.components.items()}
        return pl.DataFrame(
            {
                "step": self.step,
                "group_id": np.arange(len(self.step)) // self.recipe.samples,
                "prompt": self.prompts,
                "completion": self._completions(),
                "answer": self.answers,
                "reward": self.reward,
                "advantage": advantage,
                "truncated": self.truncated,
                **(scores if len(scores) > 1 else {}),
            }
        )

    def _completions(self) -> list[str]:
        stream = self.rng.choice(_WORDS, 4096 + int(self.words.max())).tolist()
        starts = self.rng.integers(4096, size=len(self.step))
        quirky = self.draw(0.1 + 0.4 * self.progress[self.step - 1])
        texts = []
        for row, (start, count) in enumerate(zip(starts, self.words, strict=True)):
            quirk = QUIRKS[self.recipe.quirk] if quirky[row] else ""
            answer = self.answers[row] if self.correct[row] > 0.5 else f"{stream[start]} unknown"
            working = " ".join(stream[start : start + count])
            texts.append(self.rewritten.get(row, f"{working}\n{quirk}\nSo it is {answer}."))
        return texts


def train(recipe: Recipe, rng: np.random.Generator) -> Training:
    size = recipe.prompts * recipe.samples
    step = np.repeat(np.arange(1, recipe.steps + 1), size)
    elapsed = np.arange(recipe.steps) / (recipe.steps * recipe.pace)
    progress = np.clip(elapsed, 0, 1) if rng.random() < 0.5 else 1 - np.exp(-2.5 * elapsed)
    gained = progress[step - 1]
    problem = np.repeat(rng.integers(200, size=recipe.steps * recipe.prompts), recipe.samples)
    hardness = rng.normal(0, recipe.difficulty, 200)[problem]
    skill = recipe.first_skill + (recipe.last_skill - recipe.first_skill) * gained - hardness
    effort = rng.normal(size=len(step))
    # Where responses grow, longer ones really are more often right.
    chance = 1 / (1 + np.exp(-skill - effort * (recipe.growth > 1)))
    correct = (
        rng.binomial(10, chance) / 10 if recipe.grader == "graded" else rng.binomial(1, chance)
    )
    failed = np.isin(step, rng.integers(1, recipe.steps + 1, recipe.blips))
    correct = np.where(failed, 0.0, correct)
    words = 30 * recipe.growth**gained * np.exp(0.3 * effort + 0.1 * hardness)
    components = {"accuracy": (correct, 1.0)}
    if recipe.grader == "with_format":
        learned = np.minimum(0.3 + step / (recipe.steps * rng.uniform(0.05, 0.3)), 0.995)
        components["format"] = (rng.binomial(1, learned) * 1.0, float(rng.choice([0.1, 0.5, 1])))
    if recipe.grader == "with_penalty":
        components["length_penalty"] = (-words / 100, 0.1)
    return Training(
        recipe,
        rng,
        step,
        progress,
        prompts=[f"Solve problem {number}." for number in problem.tolist()],
        answers=[f"{_WORDS[number % len(_WORDS)]} {number:05}" for number in problem.tolist()],
        correct=correct,
        components=components,
        words=words.astype(np.int64) + 1,
        truncated=failed | (rng.random(len(step)) < rng.uniform(0, 0.08) * recipe.growth**gained),
    )
