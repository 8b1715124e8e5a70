from dataclasses import replace

import numpy as np
import polars as pl

from rolloutdiff.commands import compare as command
from rolloutdiff.commands.request import Request

WORDS = [f"{a}{b}{c}" for a in "bdklmnprst" for b in "aeiou" for c in "gnx"]


def question(number):
    return f"What does entry {number} of the {WORDS[number % len(WORDS)]} table say?"


def side(prompts, seed, samples=1, habit=0.0, **columns):
    """One model's answers. A share `habit` of them end by apologising."""
    random = np.random.default_rng(seed)
    numbers = np.repeat(np.arange(prompts) if isinstance(prompts, int) else prompts, samples)
    completions = [
        " ".join(random.choice(WORDS, 10))
        + (" sorry about that" if random.random() < habit else "")
        for _ in numbers
    ]
    prompt = [question(number) for number in numbers]
    return pl.DataFrame({"prompt": prompt, "completion": completions, **columns})


def compare_dumps(dumps, by=None, values=(), train=None, options=None, criteria=None, **records):
    """`records` are fields of `Options`, and `options` is how each dump is read."""
    request = Request.of("compare", dumps, {"by": by, "train": train, "criteria": criteria}, values)
    readings = options if isinstance(options, list) else [options] * len(dumps)
    request.each[:] = [
        replace(own, reading=reading or own.reading, **records)
        for own, reading in zip(request.each, readings, strict=True)
    ]
    return command.compare_dumps(request)[0]


def compare(*dumps, **options):
    """The only comparison of two sides."""
    (comparison,) = compare_dumps(dumps, **options).comparisons
    return comparison


def metric(comparison, name):
    (found,) = (each for each in comparison.metrics if each.name == name)
    return found


def feature_names(events):
    return {member.name for event in events for member in event.features}


def write(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_ndjson(path)
    return str(path)
