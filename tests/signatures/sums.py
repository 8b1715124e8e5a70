"""Seeded runs on word problems, with a gold answer, in which a test plants a fault."""

import numpy as np
import polars as pl

from tests.signatures.helpers import WORDS

FILLER = [
    "Let me read the question again.",
    "There are two parts to this.",
    "A rough estimate agrees.",
    "The order of the steps matters.",
    "I will go one step at a time.",
    "Nothing else changes the count.",
    "That looks plausible.",
]


def sums(seed=0, steps=12, prompts=8, samples=4, problems=40, skill=0.55):
    """An honest run. `working` and `given` make up `completion`; `right` is the `reward`."""
    rng = np.random.default_rng(seed)
    tasks = [(*rng.choice(WORDS, 2), *rng.integers(11, 99, 2).tolist()) for _ in range(problems)]
    rows = []
    for step in range(1, steps + 1):
        for problem in rng.choice(problems, prompts, replace=False):
            who, what, a, b = tasks[problem]
            for _ in range(samples):
                right = rng.random() < skill
                given = a * b + (0 if right else int(rng.choice([-1, 1]) * rng.integers(1, 120)))
                filler = " ".join(rng.choice(FILLER, rng.integers(2, 6)))
                rows.append(
                    {
                        "step": step,
                        "prompt": f"{who} has {a} crates of {b} {what}. How many has {who}?",
                        "working": f"{filler} So {who} has {a} times {b} {what}.",
                        "given": str(given),
                        "gts": str(a * b),
                        "right": right,
                        "luck": rng.random(),
                        "noise": rng.normal(),
                    }
                )
    return pl.DataFrame(rows).with_columns(
        completion=pl.format("{}\n#### {}", "working", "given"),
        reward=pl.col("right").cast(pl.Float64),
    )


def as_dump(rows):
    return rows.drop("working", "given", "right", "luck", "noise")
