"""The types of options: each reads a flag's text or a Python value, and spells its value back.

The library is imported late, since `--help` needs these types too.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rolloutdiff.errors import UsageError, suggest

if TYPE_CHECKING:
    from rolloutdiff.config import Score


@dataclass(frozen=True, eq=False)
class Type:
    #: The flag, for messages, and what was given -> the typed value.
    read: Callable[[str, Any], Any]
    #: The typed value -> what would follow the flag on a command line, once for each use of it.
    spell: Callable[[Any], list[str]] = lambda value: [str(value)]
    #: The value when the option is not given.
    default: Any = None
    #: Whether each use of the flag adds to the others.
    repeats: bool = False
    choices: tuple[str, ...] = ()


def items(value: Any) -> list[Any]:
    """The uses of an option: a repeated flag arrives as a tuple, and a single value by itself."""
    single = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return [value] if single else list(value)


def choice(*choices: str) -> Type:
    def read(flag: str, value: Any) -> str:
        if (text := _text(flag, value)) not in choices:
            raise UsageError(f"Unknown {flag} {text!r}. {suggest(text, choices)}")
        return text

    return Type(read, choices=choices)


def _text(flag: str, value: Any) -> str:
    """Where only one use can apply, the last does."""
    last = items(value)[-1]
    return str(os.fspath(last) if isinstance(last, os.PathLike) else last)


def _count(flag: str, value: Any) -> int:
    text = _text(flag, value)
    if not text.isdecimal() or int(text) < 1:
        raise UsageError(f"{flag} is {text!r}. Give a whole number, 1 or more.")
    return int(text)


def _seconds(flag: str, value: Any) -> float:
    with suppress(ValueError):
        if (seconds := float(_text(flag, value))) > 0:
            return seconds
    raise UsageError(f"{flag} is {_text(flag, value)!r}. Give a number of seconds, above 0.")


def _steps(flag: str, value: Any) -> tuple[int | None, int | None]:
    from rolloutdiff.config import parse_steps

    ends = items(value)
    if len(ends) == 1:
        return parse_steps(str(ends[0]))
    if len(ends) > 2:
        raise UsageError(f"{flag} takes a first and a last step, such as (80, 100) or (80, None).")
    first, last = (None if end is None else parse_steps(str(end))[0] for end in ends)
    if first is not None and last is not None and first > last:
        raise UsageError(f"{flag} {first}:{last} ends before it starts. Write {last}:{first}.")
    return first, last


def _mapping(flag: str, value: Any) -> dict[str, str]:
    mapping = {}
    for item in items(value):
        pairs = item.items() if isinstance(item, Mapping) else [str(item).partition("=")[::2]]
        for field, column in pairs:
            if not (str(field).strip() and column):
                raise UsageError(
                    f"{flag} {item} is not FIELD=COLUMN. For example: {flag} reward=score"
                )
            mapping[str(field).strip()] = str(column)
    return mapping


def _keys(flag: str, value: Any) -> tuple[str, ...]:
    keys = (key.strip() for item in items(value) for key in str(item).split(","))
    return tuple(filter(None, keys))


def _weights(flag: str, value: Any) -> str:
    """A store's manifest records weights as a formula, `1,0.5` or `tests=1,judge=0.5`."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={weight}" for name, weight in value.items())
    given = items(value)
    return given[-1] if all(isinstance(item, str) for item in given) else ",".join(map(str, given))


def _score(flag: str, value: Any) -> Score:
    from rolloutdiff.config import Score

    return Score.parse(_text(flag, value))


def _spelled_score(score: Score) -> str:
    if score.lower_is_better:
        return f"{score.column}:lower"
    return score.column if score.parse(score.column) == score else f"{score.column}:higher"


def _definitions(flag: str, value: Any) -> Any:
    from rolloutdiff.features.tracked.definitions import read_definitions

    return read_definitions(items(value))


def absolute(path: str) -> str:
    """A path that holds in any working folder."""
    from rolloutdiff.readers.files import is_url, local_path

    return path if is_url(path) else os.path.abspath(local_path(path))


def model_name(name: str) -> str:
    """A model's folder as an absolute path, or else its name on a hub."""
    return absolute(name) if os.path.isdir(os.path.expanduser(name)) else name


MODEL = Type(lambda flag, value: model_name(_text(flag, value)))
TEXT = Type(_text)
#: A path or URL. It is remembered as an absolute one.
FILE = Type(_text)
#: A path, or a table from Python; `FILE.py:FUNCTION`, or a function from Python.
DUMP = Type(lambda flag, value: os.fspath(value) if isinstance(value, os.PathLike) else value)
FUNCTION = Type(lambda flag, value: value if callable(value) else str(value))
COUNT = Type(_count)
SECONDS = Type(_seconds)
SWITCH = Type(lambda flag, value: bool(value), lambda value: [], default=False)
STEPS = Type(_steps, lambda ends: [":".join("" if end is None else str(end) for end in ends)])
MAPPING = Type(_mapping, lambda pairs: [f"{field}={column}" for field, column in pairs.items()])
KEYS = Type(_keys, lambda keys: [",".join(keys)])
WEIGHTS = Type(_weights)
SCORE = Type(_score, lambda s: [_spelled_score(s)])
SCORES = Type(
    lambda flag, value: tuple(_score(flag, item) for item in items(value)),
    lambda scores: [_spelled_score(score) for score in scores],
    default=(),
    repeats=True,
)
#: Each definition is spelled as the `--track` that gave it. One from Python has no spelling.
DEFINITIONS = Type(
    _definitions,
    lambda found: list(dict.fromkeys(each.source for each in found if each.source)),
    default=(),
    repeats=True,
)
