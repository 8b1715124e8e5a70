"""Steps that the names of a run's files give together, though no name gives one alone."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from rolloutdiff.errors import UsageError
from rolloutdiff.readers.lookalikes import FIRST_WORDS, ITEM_WORDS, LAST_WORDS, words
from rolloutdiff.readers.paths import RUN_WORD, Place, masked

#: `--map step=file:...` says how the names give the steps.
BY_NAME = "file:"
#: Not part of a decimal, nor a model's size or a count of shots. `10k` is 10,000.
_WHOLE_NUMBER = re.compile(
    r"(?<![0-9])(?<![0-9]\.)([0-9]{1,12})(k(?![a-z]))?(?![0-9]|\.[0-9]|e-?[0-9]|[bm]\b|[bm]_|.?shot)",
    re.IGNORECASE,
)
_ITEM_WORD = re.compile(rf"(?<![a-z])({'|'.join(ITEM_WORDS)})[-_=@ ]?$", re.IGNORECASE)
_EPOCH = re.compile(r"(?<![a-z])(?:epoch|ep|round)[-_= ]?([0-9]{1,9})", re.IGNORECASE)

#: A name, cut into the text before its step, the step, and the text after it.
Cut = tuple[str, int, str]


def number_files(places: dict[str, Place], rows_have_steps: bool) -> dict[str, Place]:
    """The places of files, by their names, with the steps that the names give together.

    The number that varies among like-named files is the step, and words after it are a label. A
    baseline comes before the numbered files, and a final one after them.
    """
    ends = _ends(places)
    numbered = {name: place for name, place in places.items() if name not in ends}
    if rows_have_steps or not numbered:
        return places
    numbers = {name: _numbers(masked(name)) for name in numbered}
    seen: defaultdict[str, set[int]] = defaultdict(set)
    for found in numbers.values():
        for before, number, _ in found:
            seen[before].add(number)
    steps = {}
    for name, place in numbered.items():
        varying = [each for each in numbers[name] if len(seen[each[0]]) > 1]
        stated = [each for each in numbers[name] if each[1] == place.step]
        if chosen := (varying if place.step is None else stated):
            steps[name] = chosen[-1]
    return _placed(places, _across_epochs(steps), ends)


def _across_epochs(steps: dict[str, Cut]) -> dict[str, Cut]:
    """An epoch in a name makes no other run. Steps that start again in each are counted on."""
    epochs = {n: int(m[1]) if (m := _EPOCH.search(cut[0])) else 0 for n, cut in steps.items()}
    firsts: dict[int, int] = {}
    for name, (_, step, _) in steps.items():
        firsts[epochs[name]] = min(step, firsts.get(epochs[name], step))
    starts_again = len(firsts) > 1 and len(set(firsts.values())) == 1
    length = max(cut[1] for cut in steps.values()) - min(firsts.values()) + 1 if starts_again else 0
    return {
        name: (_EPOCH.sub("epoch*", before), step + length * (epochs[name] - min(firsts)), after)
        for name, (before, step, after) in steps.items()
    }


def number_as_stated(places: dict[str, Place], rule: str) -> dict[str, Place]:
    """`rule` is a piece of the names with `{}` for the step, or pieces in order, with commas."""
    pieces = rule.split(",")
    pattern = re.compile(re.escape(rule).replace(r"\{\}", "([0-9]{1,15})", 1))
    steps = {}
    for name in places:
        if "{}" not in rule:
            if held := [piece for piece in pieces if piece in name]:
                steps[name] = "", pieces.index(max(held, key=len)), ""
        elif match := pattern.search(name):
            steps[name] = masked(name[: match.start(1)]), int(match[1]), ""
    if not steps:
        raise UsageError(
            f"--map step={BY_NAME}{rule} matches no file, such as {next(iter(places))}. Write a "
            f"piece of the name with {{}} for the step, as in '{BY_NAME}_s{{}}', or pieces of the "
            f"names in order, as in {BY_NAME}sft,dpo,grpo."
        )
    blank = {name: replace(place, step=None) for name, place in places.items()}
    return _placed(blank, steps, [name for name in _ends(blank) if name not in steps])


def _numbers(name: str) -> list[Cut]:
    """Each number that could be a step, between the texts before and after it."""
    return [
        (before, int(match[1]) * (1000 if match[2] else 1), name[match.end() :])
        for match in _WHOLE_NUMBER.finditer(name)
        if not RUN_WORD.search(before := name[: match.start()]) and not _ITEM_WORD.search(before)
    ]


def _ends(places: dict[str, Place]) -> list[str]:
    """The files with a word for the start or the end of training that the others lack."""
    said = {name: set(words(name)) & (FIRST_WORDS | LAST_WORDS) for name in places}
    shared = set.intersection(*said.values())
    return [name for name, place in places.items() if place.step is None and said[name] - shared]


def _placed(places: dict[str, Place], steps: dict[str, Cut], ends: list[str]) -> dict[str, Place]:
    """Files that are alike up to their step are one run, if no two labels cover the same steps."""
    labels: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for before, step, after in steps.values():
        labels[before][after].append(step)
    in_turn = {
        before: all(max(a) < min(b) for a, b in pairwise(sorted(spans.values(), key=min)))
        for before, spans in labels.items()
    }
    placed = dict(places)
    for name, (before, step, after) in steps.items():
        if in_turn[before]:
            placed[name] = replace(places[name], run=f"{before}*", step=step)
        elif places[name].step is None:
            placed[name] = replace(places[name], run=f"{before}*{after}", step=step)
    # Names that each give a step, and differ in nothing but such counters, stay one run.
    if len({p.run for name, p in places.items() if name not in ends}) == 1 and all(
        places[name].step is not None for name in steps
    ):
        placed = {name: replace(p, run=places[name].run) for name, p in placed.items()}
    known = [place for name, place in placed.items() if name not in ends]
    numbers = [place.step for place in known if place.step is not None]
    last = {
        name for name in ends if FIRST_WORDS.isdisjoint(set(words(name)) - set(words(known[0].run)))
    }
    kinds = {(name in last, places[name].run) for name in ends}
    if numbers and len({p.run for p in known}) == 1 and len(kinds) == len(dict(kinds)):
        for name in ends:
            step = max(numbers) + 1 if name in last else min(0, min(numbers) - 1)
            placed[name] = replace(places[name], run=known[0].run, step=step)
    return placed
