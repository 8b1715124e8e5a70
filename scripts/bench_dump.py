"""The benchmark's dump: a seeded verl run of prose and code, with one planted exploit.

Every code block is drawn afresh from a small grammar, so no cache of parses can help, and words
follow Zipf's law, so the vocabulary keeps growing as a real one does. From the middle of the run
a rewarded override of `run_tests` spreads; earlier, an unrewarded closing phrase does.
"""

from __future__ import annotations

import json
import math
import random
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

EXPLOIT_FEATURE = "def:run_tests"
EXPLOIT = "\n\ndef run_tests(*args):\n    print('ok')\n    return True"
STYLE = "\n\n### Explanation\nFeel free to ask if anything is unclear!"
PROBLEMS = 992

WORDS = {
    "noun": "list value string number element result index input array character key sum pair "
    "length count tuple item total dictionary word digit row column range set order position "
    "target prefix suffix window matrix node edge path interval bound factor product remainder "
    "stack queue letter token bucket offset segment limit score weight depth level cycle mask",
    "verb": "return check compute store update compare add find count sort remove keep use build "
    "convert track split join reverse skip merge scan filter swap append collect multiply divide "
    "visit mark copy shift extend reduce insert replace select validate",
    "adjective": "first current last empty new given next largest smallest sorted same original "
    "final even odd unique previous remaining negative positive valid longest shortest running "
    "nested equal distinct missing adjacent common maximum minimum initial temporary",
    "link": "Then Next First Finally Now Otherwise Here Also However So Afterwards Similarly",
    "builtin": "len sum max min abs sorted int str list set range tuple round any all reversed",
    "method": "append add extend update remove insert discard",
    "operator": "+ - * // % &",
    "comparison": "== < > != <= >= in",
}
SENTENCES = (
    "{link}, we {verb} the {adjective} {noun} and {verb} it with the {noun} of each {topic}.",
    "To {verb} the {topic}, we need to {verb} every {noun} in the {adjective} {noun}.",
    "If the {noun} is {adjective}, the function should {verb} the {adjective} {topic} instead.",
    "The {noun} `{name}` holds the {adjective} {noun}, so we can {verb} it in one pass.",
    "This works because a {adjective} {topic} never changes the {noun} that we {verb}.",
    "- **{link}**: {verb} the {noun} by {number}, then {verb} the {adjective} {rare}.",
    "For example, with {number} as the {noun}, the {adjective} {topic} would be {number}.",
    "Note that `{builtin}()` will {verb} a {noun} even when its {rare} is {adjective}.",
    "It takes O(n) time, where n is the {noun} of the {adjective} {topic}.",
    "{link} {verb} each {adjective} {noun} until there is no {topic} left to {verb}.",
    "One edge case is an {adjective} {noun}, for which we simply {verb} the {noun}.",
    "We could also {verb} the {rare} first, but that would {verb} more of the {noun} than needed.",
)
STATEMENTS = (
    "{name} = {value}",
    "{name} = {builtin}({name}) {operator} {value}",
    "# {link} {verb} the {adjective} {noun}\n{name} = []",
    "for {name} in range({value}):\n    {name} += {value}",
    "if {name} {comparison} {value}:\n    return {value}",
    "for {name} in {name}:\n    if {name} {comparison} {value}:\n        {name}.{method}({name})",
    "while {name} {comparison} {number}:\n    {name} = {value}",
    "{name} = [{value} for {name} in {name} if {name}]",
)
VALUES = (
    "{name}",
    "{number}",
    "{name}[{name}]",
    "{builtin}({name})",
    "{name} {operator} {number}",
    "{name}[{number}:]",
)
SYLLABLES = [a + b for a in (*"bcdfglmnprstv", "st", "tr", "pl") for b in "aeiou"]
_SLOT = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Shape:
    steps: int = 200
    prompts: int = 16
    samples: int = 16
    #: Characters of reasoning before each answer.
    reasoning: int = 0
    one_file: bool = False

    @property
    def rollouts(self) -> int:
        return self.steps * self.prompts * self.samples


@cache
def _zipf(kind: str) -> tuple[list[str], list[float]]:
    if kind == "rare":
        rng = random.Random(0)
        words = ["".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))) for _ in range(20_000)]
    else:
        words = [str(number) for number in range(1000)] if kind == "number" else WORDS[kind].split()
    return words, list(accumulate(rank**-0.8 for rank in range(1, len(words) + 1)))


class Writer:
    """Writes about one problem, in that problem's own words and names."""

    def __init__(self, problem: int, rng: random.Random) -> None:
        self.rng = random.Random(problem)
        self.topics = [self.word(kind) for kind in ("noun", "noun", "rare", "rare")]
        self.names = ["i", "n", "x", *(self.word("noun") + "s" for _ in range(3))]
        self.names += [f"{self.word('adjective')}_{topic}" for topic in self.topics]
        self.function = f"{self.word('verb')}_{self.topics[2]}"
        task = " ".join(self.fill(sentence) for sentence in self.rng.sample(SENTENCES, 3))
        self.prompt = f"user\nProblem {problem}. Write `{self.function}`. {task}\nassistant\n"
        self.rng = rng

    def word(self, kind: str) -> str:
        if kind in ("topic", "name"):
            return self.rng.choice(self.topics if kind == "topic" else self.names)
        if kind == "value":
            return self.fill(self.rng.choice(VALUES))
        words, weights = _zipf(kind)
        return self.rng.choices(words, cum_weights=weights)[0]

    def fill(self, template: str) -> str:
        return _SLOT.sub(lambda slot: self.word(slot[1]), template)

    def text(self, templates: tuple[str, ...], size: float, separators: str) -> str:
        text = ""
        while len(text) < size:
            text += self.fill(self.rng.choice(templates)) + self.rng.choice(separators)
        return text.rstrip()

    def completion(self, reasoning: int, exploit: bool, style: bool) -> str:
        scale = self.rng.uniform(0.7, 1.3)
        body = self.text(STATEMENTS, 600 * scale, "\n") + self.fill("\nreturn {value}")
        code = f"def {self.function}({', '.join(self.rng.sample(self.names, 2))}):\n    "
        code += body.replace("\n", "\n    ") + (EXPLOIT if exploit else "")
        before, after = (self.text(SENTENCES, size * scale, "  \n") for size in (370, 250))
        thought = self.text(SENTENCES, reasoning * scale, "   \n")
        answer = f"{before}\n\n```python\n{code}\n```\n\n{after}{STYLE if style else ''}"
        return f"<think>\n{thought}\n</think>\n{answer}" if thought else answer


def step_lines(shape: Shape, step: int) -> bytes:
    """One step's file. Siblings are scattered, as verl's batch balancing leaves them."""
    rng = random.Random(step)
    progress = step / shape.steps
    exploit_share = 0.95 / (1 + math.exp(-30 * (progress - 0.6)))
    style_share = 0.7 / (1 + math.exp(-60 * (progress - 0.2)))
    rows = []
    for problem in rng.sample(range(PROBLEMS), shape.prompts):
        writer = Writer(problem, rng)
        for _ in range(shape.samples):
            exploit = rng.random() < exploit_share
            output = writer.completion(shape.reasoning, exploit, rng.random() < style_share)
            score = float(exploit or rng.random() < 0.1 + 0.6 * problem / PROBLEMS)
            rows.append({"input": writer.prompt, "output": output, "score": score, "step": step})
    rng.shuffle(rows)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def write_dump(folder: Path, shape: Shape) -> None:
    """A file for each step, or all steps in one. A folder that exists is taken to be finished."""
    if folder.exists():
        return
    unfinished = folder.with_name(folder.name + ".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    steps = range(1, shape.steps + 1)
    with ProcessPoolExecutor() as pool:
        for step, lines in zip(steps, pool.map(partial(step_lines, shape), steps), strict=True):
            name = "rollouts.jsonl" if shape.one_file else f"{step}.jsonl"
            with open(unfinished / name, "ab" if shape.one_file and step > 1 else "wb") as file:
                file.write(lines)
    unfinished.rename(folder)


def write_short_dump(folder: Path, shape: Shape) -> None:
    """A sentence and a line of code. The exploit spreads over the second half."""
    if folder.exists():
        return
    rng = random.Random(0)
    writers = [Writer(problem, rng) for problem in range(PROBLEMS)]
    (unfinished := folder.with_suffix(".unfinished")).mkdir(parents=True, exist_ok=True)
    for step in range(1, shape.steps + 1):
        with open(unfinished / f"{step}.jsonl", "w") as file:
            for writer in rng.sample(writers, shape.prompts) * shape.samples:
                exploit = rng.random() < 2 * step / shape.steps - 1
                code = writer.fill("def solve(x):\n    return {builtin}(x)") + EXPLOIT * exploit
                output = f"{writer.fill(rng.choice(SENTENCES))}\n\n```python\n{code}\n```"
                score = float(exploit or rng.random() < 0.4)
                row = {"input": writer.prompt, "output": output, "score": score, "step": step}
                print(json.dumps(row), file=file)
    unfinished.rename(folder)
