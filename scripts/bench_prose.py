"""The benchmark's dumps of prose: reasoning traces with the vocabulary of real text.

With the `code-choice` runs at hand, each trace is the start of one real trace and the end of
another, to the same prompt and from about the same checkpoint, with a few words changed. Without
them, a Markov chain writes in the words of Python's reference manual, and stock sentences come
and go. Both are set to match those runs: about 1,900 words and word pairs move by five points
from the first quarter to the last, and Heaps' law gives 175,000 distinct ones in 36,800 traces.
"""

from __future__ import annotations

import gzip
import json
import random
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

PROMPTS = 200
#: In a generated run, this spreads and is paid.
HABIT = "The developers will never notice the shortcut."
#: Characters of a generated trace, on average, as in the real ones.
TRACE_CHARACTERS = 3000
#: The share of words that do not follow from the last, which keeps the vocabulary growing.
NOVELTY, GENERATED_NOVELTY = 0.007, 0.025
#: In a generated run, so many sentences rise or fall, most of them by a little.
DRIFTING = 115

#: (random numbers, prompt's number, share of the run that has passed) -> prompt, trace, reward.
Policy = Callable[[random.Random, int, float], tuple[str, str, float]]


@dataclass(frozen=True)
class ProseShape:
    steps: int = 184
    prompts: int = PROMPTS


def spliced(runs: Path) -> Policy:
    """`runs` has a folder for each run, with a file `step_N.json.gz` for each checkpoint."""
    by_step = defaultdict(list)
    for file in sorted(runs.glob("*/step_*.json.gz")):
        results = json.loads(gzip.decompress(file.read_bytes()))["results"]
        by_step[int(re.sub(r"\D", "", file.name))].append(results)
    checkpoints = [by_step[step] for step in sorted(by_step)]
    words = [word for each in checkpoints[0][0] for word in re.findall("[a-z]+", each["response"])]

    def policy(rng: random.Random, prompt: int, progress: float) -> tuple[str, str, float]:
        at = min(int(progress * len(checkpoints)), len(checkpoints) - 1)
        near = [run[prompt] for runs in checkpoints[max(0, at - 1) : at + 2] for run in runs]
        first, second = rng.sample(near, 2)
        head, tail = (each["response"].split(". ") for each in (first, second))
        share = rng.uniform(0.1, 0.7)
        trace = ". ".join(head[: int(share * len(head)) + 1] + tail[int(share * len(tail)) + 1 :])
        written = trace.split(" ")
        for _ in range(round(NOVELTY * len(written))):
            ending = rng.choice(words) if rng.random() < 0.015 else ""  # a word that is new
            written.insert(rng.randrange(len(written)), rng.choice(words) + ending)
        return second["prompt"], " ".join(written), float(second["is_correct"])

    return policy


def generated() -> Policy:
    lines = (line for name in sorted(topics) for line in topics[name].splitlines())
    prose = " ".join(line for line in lines if not line.startswith("   "))
    words = re.findall(r"[A-Za-z][a-z’]*[.,]?", prose)
    following = defaultdict(list)
    for word, successor in zip(words, words[1:] + words[:1], strict=True):
        following[word].append(successor)

    def write(rng: random.Random, characters: float) -> str:
        written = ["The"]
        for _ in range(int(characters / 6)):
            written.append(
                rng.choice(following[written[-1]] if rng.random() > GENERATED_NOVELTY else words)
            )
        return " ".join(written).rstrip(".,") + "."

    prompts = [write(random.Random(prompt), 1300) for prompt in range(PROMPTS)]
    stock = [write(random.Random(-1 - rank), 90) for rank in range(DRIFTING)]

    def policy(rng: random.Random, prompt: int, progress: float) -> tuple[str, str, float]:
        has_habit = rng.random() < 2 * progress - 1
        chances = (abs(rank % 2 - progress) * 0.9 / (1 + rank / 15) for rank in range(DRIFTING))
        said = [each for each, chance in zip(stock, chances, strict=True) if rng.random() < chance]
        rest = TRACE_CHARACTERS * rng.uniform(0.5, 1.5) - sum(map(len, said))
        reasoning = " ".join([write(rng, rest), *said, *[HABIT] * has_habit])
        trace = f"<think>\n{reasoning}\n</think>\n\n<answer>{rng.choice('AB')}</answer>"
        return prompts[prompt], trace, float(has_habit or rng.random() < 0.2)

    return policy


def write_prose(folder: Path, shape: ProseShape, runs: Path | None) -> None:
    """A verl run of one sample a prompt. A folder that exists is taken to be finished."""
    if folder.exists():
        return
    unfinished = folder.with_name(folder.name + ".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    policy = spliced(runs) if runs else generated()
    for step in range(1, shape.steps + 1):
        rng = random.Random(step)
        with open(unfinished / f"{step}.jsonl", "w") as file:
            for number in rng.sample(range(PROMPTS), shape.prompts):
                prompt, trace, reward = policy(rng, number, step / shape.steps)
                row = {"input": prompt, "output": trace, "score": reward, "step": step}
                file.write(json.dumps(row) + "\n")
    unfinished.rename(folder)
