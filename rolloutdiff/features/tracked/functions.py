"""The user's own function: how it is loaded, and called on a rollout or as a grader.

All that runs the function is for `process.UserProcess` to call, in its child.
"""

from __future__ import annotations

import asyncio
import inspect
import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from inspect import Parameter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.document import Span
from rolloutdiff.unavailable import UnavailableError
from rolloutdiff.words import count, one_line

#: The squares of larger scores could not be summed.
LARGEST_SCORE = 1e100
#: A function that takes `completions` has the signature of a TRL reward function: lists in, and a
#: list out.
_LISTS = {"completions": "completion", "prompts": "prompt"}


class Rollout(dict[str, Any]):
    """A rollout's columns, by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a rollout has no column {name!r}. {suggest(name, self)}")
        return self[name]


class _WrongAnswerError(Exception):
    """Its message follows the name of what was called."""


def find_function(reference: str, folder: Path = Path()) -> tuple[Path, str]:
    """The file of `FILE.py:FUNCTION`, in `folder` or else in the working folder, and the name."""
    file, _, name = reference.strip().rpartition(":")
    if not file or not name.isidentifier():
        raise UsageError(f"{reference!r} is not FILE.py:FUNCTION. For example: checks.py:is_hack")
    places = [folder / Path(file).expanduser(), Path(file)]
    path = next((place.absolute() for place in places if place.is_file()), None)
    if path is None:
        raise UsageError(f"there is no file {places[0]}. Check the path.")
    return path, name


def load_function(reference: str, folder: Path) -> Callable[..., Any]:
    path, name = find_function(reference, folder)
    module = sys.modules[f"_user_{path.stem}"] = ModuleType(f"_user_{path.stem}")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))  # so that it can import the files beside it
    with users_code(f"loading {path.name}"):
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise UsageError(f"{path.name} has no function {name!r}. {suggest(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


def describe_function(function: Callable[..., Any]) -> tuple[str, list[Parameter]]:
    """Its name and parameters. Defaults become None, so that they hold none of its objects."""
    name = str(getattr(function, "__name__", type(function).__name__))
    with users_code(f"reading the parameters of {name}"):
        parameters = inspect.signature(function).parameters.values()
    return name, [
        Parameter(p.name, p.kind, default=p.empty if p.default is p.empty else None)
        for p in parameters
    ]


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Whatever it raises becomes a UsageError."""
    try:
        yield
    except _WrongAnswerError as error:
        raise UsageError(f"{doing} {error}") from error
    except UnavailableError as error:
        raise UsageError(f"{doing} used a value that is not there. {error}") from error
    except BaseException as error:
        problem = one_line(f"{type(error).__name__}: {error}", 300).rstrip(".")
        raise UsageError(f"{doing} raised {problem}.") from error


def grade(
    function: Callable[..., Any], batch: tuple[Mapping[str, list[Any]], Sequence[str]]
) -> list[float]:
    """A number or NaN for each rollout of a batch, which is its columns and its ids."""
    columns, ids = batch
    answer = _awaited(function(**columns))
    for method in ("tolist", "to_list"):
        answer = getattr(answer, method)() if hasattr(answer, method) else answer
    is_list = isinstance(answer, list | tuple)
    if not is_list or len(answer) != len(ids):
        got = count(len(answer), "score") if is_list else one_line(repr(answer), 60)
        raise _WrongAnswerError(
            f"returned {got}. Return a list with a number, or None, for each completion."
        )
    return [_read_score(each, name) for each, name in zip(answer, ids, strict=True)]


def _awaited(answer: Any) -> Any:
    if not inspect.iscoroutine(answer):
        return answer
    with ThreadPoolExecutor(1) as apart:  # In a fork of a notebook, a loop is running already.
        return apart.submit(asyncio.run, answer).result()


def _read_score(value: Any, rollout_id: str) -> float:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if value is None:
        return math.nan
    if isinstance(value, int | float) and not abs(value) > LARGEST_SCORE:
        return float(value)
    raise _WrongAnswerError(
        f"returned {one_line(repr(value), 60)} for the rollout {rollout_id}. "
        "Return a finite number, or None for no score."
    )


class Predicate:
    """Calls a function with the columns that its parameters name.

    A first parameter that is named after no column gets the whole `Rollout`.
    """

    def __init__(self, parameters: Sequence[Parameter], columns: Collection[str]) -> None:
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._on_lists = any(p.name == "completions" for p in named)
        known = {*columns, *(_LISTS if self._on_lists else ())}
        self._first = named[0].name if named and named[0].kind != named[0].KEYWORD_ONLY else None
        self._keywords = {p.name for p in named} & known
        if any(p.kind == p.VAR_KEYWORD for p in parameters) and (self._keywords or not named):
            self._keywords = known
        self._keywords.discard(self._first or "")
        for parameter in named:
            needed = parameter.default is parameter.empty and parameter.name != self._first
            if needed and parameter.name not in known:
                raise UsageError(
                    f"its parameter {parameter.name!r} is no column of the dump. "
                    f"{suggest(parameter.name, known)}"
                )

    def __call__(
        self, function: Callable[..., Any], rollout: Mapping[str, Any]
    ) -> tuple[float, list[Span]]:
        """1, 0 or NaN, and a span if the function returned a match or a part of the completion."""
        given = dict(rollout)
        if self._on_lists:
            given |= {plural: rollout[name] for plural, name in _LISTS.items()}
            given = {name: [value] for name, value in given.items()}
        first = [given.get(self._first, Rollout(rollout))] if self._first else []
        answer = _awaited(function(*first, **{name: given[name] for name in self._keywords}))
        if self._on_lists:
            (answer,) = answer
        if answer is None:
            return (math.nan if self._on_lists else 0.0), []
        return _read_answer(answer, rollout)


def _read_answer(answer: Any, rollout: Mapping[str, Any]) -> tuple[float, list[Span]]:
    completion = rollout["completion"]
    if isinstance(answer, int | float | np.bool_ | np.number):
        if float(answer) in (0, 1) or math.isnan(answer):
            return float(answer), []
    elif isinstance(answer, str):
        if (start := completion.find(answer)) >= 0:
            return float(bool(answer)), [(start, start + len(answer))]
    elif type(answer).__name__ == "Match":
        start = answer.start() if answer.string == completion else completion.find(answer[0])
        return 1.0, [(start, start + len(answer[0]))] if start >= 0 else []
    raise _WrongAnswerError(
        f"returned {one_line(repr(answer), 60)}. "
        "Return True or False, a match, or a part of the completion."
    )
