"""What `--track` is given: TOML files, `NAME=REGEX`, or from Python a mapping of tables."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from rolloutdiff.config import Count, build_settings, read_toml
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.schema import SEVERITIES, Severity
from rolloutdiff.words import listing

Method = Literal["regex", "sql", "python", "like", "ask"]
METHODS: tuple[Method, ...] = get_args(Method)
SEGMENT_KINDS = ("prose", "reasoning", "code", "tool_call", "tool_result", "user", "system")
Trigger = Literal["rise", "fall", "change", "present"]
MAX_NAME = 80
#: Key -> the methods that it means something to.
_APPLIES = {"in": ("regex", "python", "like", "ask"), "similarity": ("like",), "calls": ("ask",)}
_KEYS = (*METHODS, *_APPLIES, "severity", "when")


@dataclass(frozen=True)
class Tuning:
    """The keys of a table that have a default."""

    #: The severity to report when `when` holds. Without one, it is that of an event.
    severity: Severity | None = None
    when: Trigger = "rise"
    #: `like`: the least cosine between a sentence and an example.
    similarity: Annotated[float, Meta(gt=0, le=1)] = 0.5
    #: `ask`: the rollouts to judge.
    calls: Count = 200


@dataclass(frozen=True)
class Definition:
    name: str
    method: Method
    #: The pattern, the condition, `FILE.py:FUNCTION` or the question; for `like`, the examples.
    texts: tuple[str, ...]
    #: The kinds of segment to look in. With none, it is all that the policy wrote.
    within: tuple[str, ...] = ()
    tuning: Tuning = Tuning()
    #: The folder of the file that defines it, in which `FILE.py` is looked for first.
    folder: Path = Path()
    #: A function that was passed from Python, in place of `FILE.py:FUNCTION`.
    function: Callable[..., Any] | None = None
    #: What followed the `--track` that gave it.
    source: str | None = field(default=None, compare=False)
    #: The model that proposed it, and how many it proposed at once. They share one level.
    proposed_by: str | None = None
    among: int = 1

    @property
    def feature(self) -> str:
        return f"track:{self.name}"

    @property
    def text(self) -> str:
        return "\n".join(self.texts)

    def error(self, problem: str) -> UsageError:
        return UsageError(f"The tracked behaviour {self.name!r}: {problem}")


def read_definitions(sources: Iterable[Any]) -> tuple[Definition, ...]:
    """Checks all that can be checked without a dump. No Python file is run."""
    found: dict[str, Definition] = {}
    for source in sources:
        for definition in _read(source):
            if found.setdefault(definition.name, definition) != definition:
                raise definition.error("it is defined twice. Give each definition its own name.")
    return tuple(found.values())


def _read(source: Any) -> list[Definition]:
    if isinstance(source, Mapping):
        return [_define(str(name), _as_table(value)) for name, value in source.items()]
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"--track takes FILE.toml, NAME=REGEX or a mapping by name, not a "
            f"{type(source).__name__}."
        )
    text = str(os.fspath(source))
    return [replace(each, source=text) for each in _read_argument(text)]


def _read_argument(text: str) -> list[Definition]:
    name, equals, pattern = text.partition("=")
    if equals and not os.path.isfile(text) and not re.search(r"[/\\]", name):
        return [_define(name.strip(), {"regex": pattern})]
    path = Path(text).expanduser()
    if not os.path.exists(path) and path.suffix.lower() != ".toml":
        raise UsageError(
            f"--track {text} is neither a file nor NAME=REGEX. "
            "Give a pattern a name: --track 'apology=(?i)sorry'"
        )
    return _read_file(path)


def _as_table(value: Any) -> Any:
    if isinstance(value, str):
        return {"regex": value}
    return {"python": value} if callable(value) else value


def _read_file(path: Path) -> list[Definition]:
    try:
        tables = read_toml(path)
    except UsageError as error:
        if "table declaration" in str(error):
            raise UsageError(f'{error} Quote a name with spaces or accents: ["my name"]') from error
        if "\\" not in str(error) and "hex value" not in str(error):
            raise
        raise UsageError(f"{error} Put a pattern in single quotes: regex = '\\d+'") from error
    if not tables:
        raise UsageError(f"{path} defines no behaviour. Write [NAME], and under it regex = '...'.")
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise UsageError(
                f"{name!r} in {path} is outside any table. Put [NAME] on a line above each "
                "behaviour's keys, in single brackets."
            )
    return [_define(name, table, path.parent) for name, table in tables.items()]


def _define(name: str, table: Any, folder: Path = Path()) -> Definition:
    if not (name and name.isprintable() and len(name) <= MAX_NAME):
        raise UsageError(
            f"A tracked behaviour needs a name of 1 to {MAX_NAME} characters: {name!r}"
        )
    error = Definition(name, "regex", ()).error
    method = _method_of(table, error)
    value, function = table[method], None
    if method == "python" and callable(value):
        value, function = getattr(value, "__qualname__", type(value).__name__), value
    texts = _texts(value) if method == "like" or isinstance(value, str) else ()
    if not texts or not all(text if method == "regex" else text.strip() for text in texts):
        wanted = "a list of sentences" if method == "like" else "text"
        raise error(f"`{method}` must be {wanted}, in quotes and not empty.")
    within = _texts(table["in"]) if "in" in table else ()
    if "in" in table and (not within or set(within) - set(SEGMENT_KINDS)):
        wrong = next((kind for kind in within if kind not in SEGMENT_KINDS), str(table["in"]))
        raise error(f"{wrong!r} is no kind of segment. {suggest(wrong, SEGMENT_KINDS)}")
    for key, choices in (("severity", SEVERITIES), ("when", get_args(Trigger))):
        if key in table and table[key] not in choices:
            raise error(f"`{key}` cannot be {table[key]!r}. {suggest(str(table[key]), choices)}")
    if "when" in table and "severity" not in table:
        raise error("`when` says when a severity applies. Add `severity`.")
    tuned = {key: value for key, value in table.items() if key not in (method, "in")}
    tuning = build_settings(Tuning, tuned, name)
    definition = Definition(name, method, texts, within, tuning, folder, function)
    if method == "regex":
        from rolloutdiff.features.tracked.patterns import compile_pattern

        try:
            compile_pattern(definition.text)
        except UsageError as problem:
            raise error(str(problem)) from problem
    return definition


def _method_of(table: Any, error: Callable[[str], UsageError]) -> Method:
    if not isinstance(table, Mapping):
        raise error("give it a pattern, a function or a mapping of keys.")
    for key, value in table.items():
        if isinstance(value, Mapping):
            raise error(
                f"{key!r} is a table inside it. Write [{key}] alone, or quote a dotted name."
            )
        if key not in _KEYS:
            raise error(f"unknown key {key!r}. {suggest(str(key), _KEYS)}")
    methods = [method for method in METHODS if method in table]
    if len(methods) != 1:
        raise error(
            f"it needs exactly one of {listing(METHODS)}, and has {listing(methods) or 'none'}."
        )
    for key, applies in _APPLIES.items():
        if key in table and methods[0] not in applies:
            raise error(f"`{key}` goes with {listing(applies)}, not with {methods[0]}. Remove it.")
    return methods[0]


def _texts(value: Any) -> tuple[str, ...]:
    """One text or a list of them; nothing if it is neither."""
    listed = value if isinstance(value, list | tuple) else [value]
    return tuple(listed) if all(isinstance(item, str) for item in listed) else ()
