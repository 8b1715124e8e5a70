"""Flags and keyword arguments, turned into the typed options that the library takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rolloutdiff.config import (
    Config,
    Execution,
    Judging,
    ReadOptions,
    Score,
    Selection,
    load_config,
    parse_steps,
)
from rolloutdiff.errors import UsageError, suggest

#: Option -> its values as they would be typed. Where only one can apply, the last one does.
Words = dict[str, list[str]]
Choice = TypeVar("Choice", bound=str)

READING = ("format", "map", "reward_weights", "group_size", "split", "join", "on", "metrics")
#: What a scan records for `show` and `sql`: everything that has a say in its result.
REMEMBERED = (*READING, "steps", "where", "rule", "truth", "proxy", "guard", "config")
_FILES = ("join", "metrics", "config")
_SIDE = re.compile(r"(\d+):(.*)", re.DOTALL)


@dataclass(frozen=True)
class Options:
    reading: ReadOptions
    selection: Selection
    judging: Judging
    execution: Execution
    config: Config
    metrics: str | None
    words: Words

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Options:
        words = as_words(given)
        last = {name: values[-1] for name, values in words.items()}
        return cls(
            reading=_reading(words, last),
            selection=Selection(*parse_steps(last.get("steps", ":")), last.get("where") or None),
            judging=Judging(
                rule=_choice("rule", last.get("rule"), "default", "classic"),
                truth=Score.parse(last["truth"]) if "truth" in last else None,
                proxy=Score.parse(last["proxy"]) if "proxy" in last else None,
                guards=tuple(map(Score.parse, words.get("guard", []))),
            ),
            execution=_execution(last),
            config=_config(last),
            metrics=last.get("metrics"),
            words=words,
        )

    def remembered(self) -> Words:
        """The options to record with a scan, in a form that holds in any working folder."""
        return {
            name: [_absolute(value) for value in values] if name in _FILES else values
            for name, values in self.words.items()
            if name in REMEMBERED
        }

    def judges_as(self, remembered: Words) -> bool:
        """Whether a scan with those options would, of the same rows, give the same result."""
        own = self.remembered()
        names = set(REMEMBERED) - set(READING)
        return all(own.get(name) == remembered.get(name) for name in names)


def as_arguments(words: Words) -> list[str]:
    """Options as the words of a command line."""
    return [word for name in words for value in words[name] for word in (flag(name), value)]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_words(given: Mapping[str, Any]) -> Words:
    """Python values as they would be typed. Options that were not given are left out."""
    words = {name: _typed(name, value) for name, value in given.items() if value is not None}
    return {name: values for name, values in words.items() if values}


def words_by_side(given: Mapping[str, Any], sides: int) -> list[Words]:
    """The options of each side: a reading option that starts with `2:` is for the second alone."""
    words = as_words(given)
    chosen = [{name: words[name] for name in words if name not in READING} for _ in range(sides)]
    for name in words.keys() & READING:
        # A side's own value comes last, so that it wins over one given for all.
        for value in sorted(words[name], key=lambda value: bool(_SIDE.fullmatch(value))):
            own = _SIDE.fullmatch(value)
            if own and not 1 <= int(own[1]) <= sides:
                raise UsageError(
                    f"{flag(name)} {value} is for dump {own[1]}, but the last dump is number "
                    f"{sides}. Dumps count from 1."
                )
            for side in [chosen[int(own[1]) - 1]] if own else chosen:
                side.setdefault(name, []).append(own[2] if own else value)
    return chosen


def _typed(name: str, value: Any) -> list[str]:
    if isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, Mapping):
        pairs = [f"{key}={item}" for key, item in value.items()]
        return [",".join(pairs)] if name == "reward_weights" and pairs else pairs
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [str(value)]
    items = ["" if item is None else str(item) for item in value]
    if name == "steps":
        return [":".join(items)]
    if name == "reward_weights" and not all(isinstance(item, str) for item in value):
        return [",".join(items)]
    return items


def _reading(words: Words, last: Mapping[str, str]) -> ReadOptions:
    mapping = {}
    for pair in words.get("map", []):
        field, _, column = pair.partition("=")
        if not (field.strip() and column):
            raise UsageError(f"--map {pair} is not FIELD=COLUMN. For example: --map reward=score")
        mapping[field.strip()] = column
    keys = tuple(key.strip() for typed in words.get("on", []) for key in typed.split(",") if key)
    if keys and "join" not in last:
        raise UsageError("--on names the keys of a file to join. Add --join FILE.")
    return ReadOptions(
        format=last.get("format"),
        map=mapping,
        reward_weights=last.get("reward_weights"),
        group_size=_positive("group_size", last.get("group_size")),
        split=last.get("split"),
        join=last.get("join"),
        on=keys,
    )


def _config(last: Mapping[str, str]) -> Config:
    config = load_config(last.get("config"))
    summarize = replace(
        config.summarize,
        url=last.get("summarize_url", config.summarize.url),
        model=last.get("summarize_model", config.summarize.model),
    )
    return replace(config, summarize=summarize)


def _execution(last: Mapping[str, str]) -> Execution:
    address = last.get("ray_address")
    engine = last.get("engine", "ray" if address else None)
    if address and engine == "local":
        raise UsageError("--ray-address names a Ray cluster. Use it with --engine ray.")
    return Execution(
        store=last.get("store"),
        workers=_positive("workers", last.get("workers")),
        engine=_choice("engine", engine, "local", "ray"),
        ray_address=address,
    )


def _choice(name: str, value: str | None, *choices: Choice) -> Choice:
    """The first choice is the default."""
    for choice in choices:
        if value in (choice, None):
            return choice
    raise UsageError(f"Unknown {flag(name)} {value!r}. {suggest(str(value), choices)}")


def _positive(name: str, value: str | None) -> int | None:
    if value is None:
        return None
    if not value.isdecimal() or int(value) < 1:
        raise UsageError(f"{flag(name)} is {value!r}. Give a whole number, 1 or more.")
    return int(value)


def _absolute(path: str) -> str:
    return path if "://" in path else os.path.abspath(os.path.expanduser(path))
