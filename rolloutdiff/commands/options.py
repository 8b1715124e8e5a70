"""The options of one dump: typed once where they enter, and sorted into their records."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rolloutdiff.commands import values
from rolloutdiff.commands.flags import JUDGING, OPTIONS, READING
from rolloutdiff.config import Config, Execution, Judging, ReadOptions, Selection, load_config
from rolloutdiff.errors import UsageError

#: Option -> its typed value. Options that were not given are left out.
Given = dict[str, Any]
#: Option -> its values as they would follow its flag. A store records a scan's options like this.
Words = dict[str, list[str]]
Record = TypeVar("Record")
_SIDE = re.compile(r"(\d+):(.*)", re.DOTALL)


@dataclass(frozen=True)
class Options:
    given: Given
    reading: ReadOptions
    selection: Selection
    judging: Judging
    execution: Execution
    config: Config

    def __getattr__(self, name: str) -> Any:
        """Any option's value, by its name."""
        if name not in OPTIONS:
            raise AttributeError(name)
        return self.given.get(name, OPTIONS[name].type.default)

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> Options:
        """From flags or keyword arguments. Refuses every wrong one before any work is done."""
        return cls.of(typed(arguments))

    @classmethod
    def of(cls, given: Given) -> Options:
        _check_together(given)
        first_step, last_step = given.get("steps", (None, None))
        return cls(
            given=given,
            reading=_fill(ReadOptions, given),
            selection=Selection(first_step, last_step, given.get("where") or None),
            judging=_fill(Judging, given, guards=given.get("guard", ())),
            execution=execution_of(given),
            config=_config(given),
        )

    def remembered(self) -> Words:
        """The options to record with a scan, in a form that holds in any working folder."""
        given = _with_absolute_paths(self.given)
        return {name: spell(name, given[name]) for name in given if name in (*READING, *JUDGING)}

    def judges_as(self, remembered: Words) -> bool:
        """Whether a scan with those options would, of the same rows, give the same result."""
        own, other = _with_absolute_paths(self.given), recalled(remembered)
        return all(own.get(name) == other.get(name) for name in JUDGING)


def typed(arguments: Mapping[str, Any]) -> Given:
    """`None`, `False` and an empty collection mean that an option is not given."""
    return {
        name: option.type.read(option.flag, arguments[name])
        for name, option in OPTIONS.items()
        if _is_given(arguments.get(name))
    }


def typed_by_side(arguments: Mapping[str, Any], sides: int) -> list[Given]:
    """The options of each side: a reading option that starts with `2:` is for the second alone."""
    chosen = [dict(arguments) for _ in range(sides)]
    for name in READING:
        if not _is_given(arguments.get(name)):
            continue
        uses = [_side_of(name, use, sides) for use in _uses(name, arguments[name])]
        for position, side in enumerate(chosen, 1):
            # A side's own value comes last, so that it wins over one given for all.
            side[name] = [use for owner in (None, position) for own, use in uses if own == owner]
    return [typed(side) for side in chosen]


def recalled(words: Mapping[str, Any]) -> Given:
    """What a scan recorded. Nothing else that a store may hold is taken for an option."""
    return typed({name: words.get(name) for name in (*READING, *JUDGING)})


def as_arguments(given: Given, names: Collection[str] = OPTIONS) -> list[str]:
    """Options that take a value, as the words of a command line."""
    uses = ((name, use) for name in given if name in names for use in spell(name, given[name]))
    return [word for name, use in uses for word in (flag(name), use)]


def spell(name: str, value: Any) -> list[str]:
    return OPTIONS[name].type.spell(value)


def flag(name: str) -> str:
    return OPTIONS[name].flag


def execution_of(given: Given) -> Execution:
    return _fill(Execution, ({"engine": "ray"} if "ray_address" in given else {}) | given)


def _is_given(value: Any) -> bool:
    empty = isinstance(value, list | tuple | set | Mapping) and not value
    return not (value is None or value is False or empty)


def _uses(name: str, value: Any) -> list[Any]:
    if not isinstance(value, Mapping):
        return values.items(value)
    if OPTIONS[name].type is values.MAPPING:
        return [{key: item} for key, item in value.items()]
    return [OPTIONS[name].type.read(flag(name), value)]


def _side_of(name: str, use: Any, sides: int) -> tuple[int | None, Any]:
    """The side that a value is for, None for all, and the value without its `2:`."""
    text = next(iter(use)) if isinstance(use, Mapping) else use
    own = _SIDE.fullmatch(text) if isinstance(text, str) else None
    if own is None:
        return None, use
    if not 1 <= int(own[1]) <= sides:
        raise UsageError(
            f"{flag(name)} {text} is for dump {own[1]}, but the last dump is number "
            f"{sides}. Dumps count from 1."
        )
    return int(own[1]), {own[2]: use[text]} if isinstance(use, Mapping) else own[2]


def _check_together(given: Given) -> None:
    if given.get("on") and "join" not in given:
        raise UsageError("--on names the keys of a file to join. Add --join FILE.")
    if "ray_address" in given and given.get("engine") == "local":
        raise UsageError("--ray-address names a Ray cluster. Use it with --engine ray.")
    for name in ("summarize_url", "summarize_model"):
        if given.get(name) and not _user_of_model(given):
            raise UsageError(
                f"{flag(name)} has no effect alone. Add --summarize, or --track with an `ask`."
            )


def _user_of_model(given: Given) -> str | None:
    """What will call a model, if anything will."""
    asking = (each.name for each in given.get("track", ()) if each.method == "ask")
    users = (f"The tracked behaviour {name!r}" for name in asking)
    return "--summarize" if "summarize" in given else next(users, None)


def _config(given: Given) -> Config:
    config = load_config(given.get("config"))
    if model := given.get("embedding_model") or config.features.embedding_model:
        features = replace(config.features, embedding_model=values.model_name(model))
        config = replace(config, features=features)
    if pattern := given.get("tool_call", config.features.tool_call):
        from rolloutdiff.features.call_pattern import compile_call_pattern

        compile_call_pattern(pattern)
        config = replace(config, features=replace(config.features, tool_call=pattern))
    if config.signatures:
        from rolloutdiff.signatures.registry import configure, load_signatures

        configure(load_signatures(), config)
    endpoint = replace(
        config.summarize,
        url=given.get("summarize_url", config.summarize.url),
        model=given.get("summarize_model", config.summarize.model),
    )
    if user := _user_of_model(given):
        from rolloutdiff.commands.endpoint import check_settings

        check_settings(endpoint, user)
    return replace(config, summarize=endpoint)


def _fill(record: type[Record], options: Given, /, **others: Any) -> Record:
    """A record with each field that is named after an option set to that option."""
    names = {field.name for field in dataclasses.fields(record)}  # type: ignore[arg-type]
    return record(**{name: options[name] for name in names & options.keys()} | others)


def _with_absolute_paths(given: Given) -> Given:
    return {
        name: values.absolute(value) if OPTIONS[name].type is values.FILE else value
        for name, value in given.items()
    }
