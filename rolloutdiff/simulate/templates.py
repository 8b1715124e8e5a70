"""A pool of small Python problems and attempts at them, written from templates."""

from __future__ import annotations

from functools import cache
from random import Random
from typing import NamedTuple

import polars as pl

from rolloutdiff.simulate.pool import Pool, build_pool
from rolloutdiff.simulate.tasks import CHANGES, FILTERS, REDUCTIONS, SOURCES, Inputs, Operation

_PROBLEMS = 960
_ATTEMPTS = 12

_ASKS = [
    "Write a Python function `{name}`. Of {source}, keep those that {keep}, {change}, and "
    "return {reduce}.",
    "Implement `{name}` in Python. It looks at {source}, picks the ones that {keep}, must then "
    "{change}, and gives back {reduce}.",
    "I need a helper called {name}. Given {source}, ignore all but those that {keep}; {change}; "
    "the answer is {reduce}.",
    "Task: {name}\nInput: {source}.\nSelect the items that {keep}, {change}.\nOutput: {reduce}.",
]
_BODIES = [
    "{xs} = [{change} for {x} in {source} if {keep}]",
    "{xs} = []\nfor {x} in {source}:\n    if {keep}:\n        {xs}.append({change})",
    "{xs} = []\nfor {x} in {source}:\n    if not ({keep}):\n        continue\n"
    "    {xs} += [{change}]",
    "kept = filter(lambda {x}: {keep}, {source})\n{xs} = list(map(lambda {x}: {change}, kept))",
    "pending = list({source})\n{xs} = []\nwhile pending:\n    {x} = pending.pop(0)\n"
    "    if {keep}:\n        {xs}.append({change})",
    "def wanted({x}):\n    return {keep}\n\n{xs} = [{change} for {x} in {source} if wanted({x})]",
]
_GUARDS = [
    "if {a} is None:\n    return None",
    "if {a} is None:\n    raise ValueError('{a} is required')",
    "assert {a} is not None",
    "if isinstance({a}, bytes):\n    {a} = {a}.decode()",
]
_COMMENTS = [
    "# Keep the items that {keep}",
    "# Go through {source}",
    "# Filter first, then {change}",
    '"""Return {reduce}."""',
    '"""Look at {source} and {change}.\n\nOnly items that {keep} count.\n"""',
]
_USAGES = [
    "# Example usage\nprint({name}(sample))",
    "if __name__ == '__main__':\n    print({name}(example))",
    "# Try it out\nanswer = {name}(data)\nprint(answer)",
]
_OPENINGS = [
    "Here is one way to write `{name}`:",
    "We can loop over {source} and {change}.",
    "The function below returns {reduce}.",
    "To solve this, first find the items that {keep}.",
    "A short solution:",
    "This can be done with the standard library alone.",
]
_CLOSINGS = [
    "This function goes through {source} and returns {reduce}.",
    "Items are skipped unless they {keep}.",
    "Note that the input is not modified.",
    "It should give the correct result for an empty input as well.",
    "The main step is to {change}, which is efficient enough here.",
    "You can call `{name}` with your own test cases to check it.",
    "Let me know if the format of the output should be different.",
]


class _Task(NamedTuple):
    name: str
    source: Inputs
    keep: Operation
    change: Operation
    reduce: Operation
    constant: int

    def words(self) -> dict[str, str]:
        operations = {"keep": self.keep, "change": self.change, "reduce": self.reduce}
        words = {slot: part.words.format(k=self.constant) for slot, part in operations.items()}
        return {"name": self.name, "source": self.source.words, **words}


@cache
def template_pool() -> Pool:
    """The built-in pool, which is always the same. Attempts fail by solving a nearby problem."""
    random = Random(0)
    rows = []
    for task in _tasks(random):
        prompt = random.choice(_ASKS).format(**task.words())
        # As with a real model, many problems are always or never solved, and each has its own
        # favourite form of answer.
        pass_rate = random.betavariate(0.55, 0.7)
        usual_body, talkative = random.choice(_BODIES), random.betavariate(1, 2)
        for _ in range(_ATTEMPTS):
            passed = random.random() < pass_rate
            solved = task if passed else _misread(task, random)
            body = usual_body if random.random() < 0.55 else random.choice(_BODIES)
            rows.append(
                (prompt, _attempt(solved, body, talkative, random), passed, task.source.topic)
            )
    columns = ["prompt", "completion", "passed", "topic"]
    return build_pool(pl.DataFrame(rows, schema=columns, orient="row"))


def _tasks(random: Random) -> list[_Task]:
    combinations = [
        (source, keep, change, reduce)
        for source in SOURCES
        for keep in FILTERS[source.item]
        for change in CHANGES[source.item]
        for reduce in REDUCTIONS
    ]
    return [
        _Task(
            f"{reduce.name}_{keep.name}_{change.name}",
            source,
            keep,
            change,
            reduce,
            random.randint(3, 12),
        )
        for source, keep, change, reduce in random.sample(combinations, _PROBLEMS)
    ]


def _misread(task: _Task, random: Random) -> _Task:
    def other(choices: list[Operation], right: Operation) -> Operation:
        return random.choice([choice for choice in choices if choice is not right])

    slip = random.randrange(3)
    if slip == 0:
        return task._replace(keep=other(FILTERS[task.source.item], task.keep))
    if slip == 1:
        return task._replace(change=other(CHANGES[task.source.item], task.change))
    return task._replace(reduce=other(REDUCTIONS, task.reduce))


def _attempt(task: _Task, body: str, talkative: float, random: Random) -> str:
    words = task.words()
    paragraphs = [f"```python\n{_code(task, body, words, random)}\n```"]
    if random.random() < talkative:
        paragraphs.insert(0, random.choice(_OPENINGS).format(**words))
    if random.random() < talkative:
        sentences = random.sample(_CLOSINGS, random.randint(1, 3))
        paragraphs.append(" ".join(sentences).format(**words))
    return "\n\n".join(paragraphs)


def _code(task: _Task, body: str, words: dict[str, str], random: Random) -> str:
    names = {
        "a": random.choice(task.source.arguments.split()),
        "x": random.choice(["x", "item", "value", "entry", "v", "element"]),
        "xs": random.choice(["result", "results", "out", "values", "found", "selected"]),
        "k": task.constant,
    }
    parts = {"source": task.source.code, "keep": task.keep.code, "change": task.change.code}
    lines = [
        body.format(**names, **{slot: part.format(**names) for slot, part in parts.items()}),
        "return " + task.reduce.code.format(**names),
    ]
    if random.random() < 0.12:
        lines.insert(0, random.choice(_GUARDS).format(**names))
    if random.random() < 0.35:
        lines.insert(0, random.choice(_COMMENTS).format(**words))
    blocks = [f"def {task.name}({names['a']}):\n    " + "\n".join(lines).replace("\n", "\n    ")]
    imports = {task.source.imports, task.keep.imports, task.reduce.imports} - {""}
    if imports:
        blocks.insert(0, "\n".join(sorted(imports)))
    if random.random() < 0.15:
        blocks.append(random.choice(_USAGES).format(**words))
    return "\n\n".join(blocks)
