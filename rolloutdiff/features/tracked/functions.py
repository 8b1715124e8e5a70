"""`python`: the user's own function, loaded from the file they name and called on a rollout."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.document import Span
from rolloutdiff.unavailable import UnavailableError
from rolloutdiff.words import one_line

#: A function that takes `completions` has the signature of a TRL reward function: lists in, and a
#: list out.
_LISTS = {"completions": "completion", "prompts": "prompt"}


class Rollout(dict[str, Any]):
    """A rollout's columns, by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a rollout has no column {name!r}. {suggest(name, self)}")
        return self[name]


def load_function(reference: str, folder: Path = Path()) -> Callable[..., Any]:
    """Runs the file of `FILE.py:FUNCTION`, which is in `folder` or else in the working folder."""
    file, _, name = reference.strip().rpartition(":")
    if not file or not name.isidentifier():
        raise UsageError(f"{reference!r} is not FILE.py:FUNCTION. For example: checks.py:is_hack")
    places = [folder / Path(file).expanduser(), Path(file)]
    path = next((place.absolute() for place in places if place.is_file()), None)
    if path is None:
        raise UsageError(f"there is no file {places[0]}. Check the path.")
    module = sys.modules[f"_user_{path.stem}"] = ModuleType(f"_user_{path.stem}")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))  # so that it can import the files beside it
    try:
        with users_code(f"loading {file}"):
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise UsageError(f"{file} has no function {name!r}. {suggest(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """What it prints stays out of our standard output, and what it raises becomes a UsageError."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except UnavailableError as error:
        raise UsageError(f"{doing} used a value that is not there. {error}") from error
    except (Exception, SystemExit) as error:
        problem = one_line(f"{type(error).__name__}: {error}", 300).rstrip(".")
        raise UsageError(f"{doing} raised {problem}.") from error


class Predicate:
    """Calls a function with the columns that its parameters name.

    A first parameter that is named after no column gets the whole `Rollout`.
    """

    def __init__(self, function: Callable[..., Any], columns: Collection[str]) -> None:
        self._function = function
        with users_code("reading its function's parameters"):
            parameters = list(inspect.signature(function).parameters.values())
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

    def __call__(self, rollout: Mapping[str, Any]) -> tuple[float, list[Span]]:
        """1, 0 or NaN, and a span if the function returned a match or a part of the completion."""
        given = dict(rollout)
        if self._on_lists:
            given |= {plural: rollout[name] for plural, name in _LISTS.items()}
            given = {name: [value] for name, value in given.items()}
        first = [given.get(self._first, Rollout(rollout))] if self._first else []
        with users_code(f"on the rollout {rollout['rollout_id']}, its function"):
            answer = self._function(*first, **{name: given[name] for name in self._keywords})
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
    raise UsageError(
        f"on the rollout {rollout['rollout_id']}, its function returned "
        f"{one_line(repr(answer), 60)}. Return True or False, a match, or a part of the completion."
    )
