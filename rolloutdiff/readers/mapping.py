"""Which column holds which field: the format's word, the user's `--map`, or a guess."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rolloutdiff.errors import DumpError, UsageError, suggest
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.formats.generic import LAST_RESORTS, USUAL_NAMES
from rolloutdiff.readers.lookalikes import counts_updates, looks_like, might_be
from rolloutdiff.readers.messages import is_conversation, split_conversation
from rolloutdiff.readers.paths import split_name
from rolloutdiff.readers.plan import Record
from rolloutdiff.readers.rows import DERIVED, FIELDS, INHERITED, find_path, flatten, follow
from rolloutdiff.readers.values import as_dict, parse_nested, plain_name, to_number, to_step
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import COMPONENT_PREFIX

#: A file whose path gives a step, and that step.
NamedStep = tuple[str, int] | None

_JUDGED_ROWS = 10
_NUMBER_FIELDS = ("step", "reward")
_SYNONYMS = {"prompt_id": "problem_id", "group_id": "group_key", "group": "group_key"}


def user_columns(given: Mapping[str, str], records: Sequence[Record]) -> dict[str, list[str]]:
    """`--map`, checked. A path through a list of objects names the list of samples as well."""
    columns: dict[str, list[str]] = {}
    for typed, column in given.items():
        field = _SYNONYMS.get(typed, typed)
        is_component = field.startswith(COMPONENT_PREFIX) and field != COMPONENT_PREFIX
        if field not in FIELDS and not is_component:
            choices = [*FIELDS, *_SYNONYMS, COMPONENT_PREFIX + "NAME"]
            raise UsageError(f"--map has no field {typed!r}. {suggest(typed, choices)}")
        head, _, rest = column.replace("[]", "").partition(".")
        through_list = any(isinstance(record.get(head), list) for record in records)
        if rest and through_list and not rest.partition(".")[0].lstrip("-").isdigit():
            columns["samples"], column = [head], rest
        columns[field] = [column]
    return columns


def format_columns(kind: Format, given: dict[str, list[str]]) -> dict[str, list[str]]:
    """A trainer's own mapping, with the user's on top."""
    if kind.without_text and "completion" not in given and "messages" not in given:
        raise DumpError(kind.without_text)
    columns = {field: list(names) for field, names in kind.columns.items()}
    if "completion" in given:
        columns.pop("messages", None)
    return columns | given


def column_names(records: Sequence[Record]) -> list[str]:
    """Top-level columns, then nested ones as dotted paths."""
    names: Record = {key: None for record in records for key in record}
    for record in records:
        for key, value in record.items():
            if isinstance(value, dict):
                flatten(key, value, names)
    return [name for name in names if not name.startswith(DERIVED) and name != INHERITED]


def _values(column: str, records: Sequence[Record]) -> list[Any]:
    paths = ((record, find_path(column, record)) for record in records)
    values = (follow(record, path) for record, path in paths if path)
    return [value for value in values if value is not None and value != ""]


def guess_columns(
    given: dict[str, list[str]], records: Sequence[Record], named_step: NamedStep, notes: list[str]
) -> dict[str, list[str]]:
    """The mapping for a home-made log whose first rollouts are `records`.

    Usual names that these lack stay in the mapping, since later rows may have them.
    """
    chosen = _choose(given, records, named_step is not None)
    stated = ", ".join(f"{field}={column}" for field, column in chosen.items())
    notes.append(f"Columns: {stated}.")
    for field in _NUMBER_FIELDS:
        if field in chosen.keys() - given and _is_lookalike(field, chosen[field]):
            notes.append(
                f"{chosen[field]!r} is taken for the {field}, by its name; "
                f"--map {field}=COLUMN chooses another."
            )
    if named_step and "step" not in chosen:
        notes.append(f"Steps are taken from the names: {named_step[0]} is step {named_step[1]}.")
    for field in _NUMBER_FIELDS:
        missing = field not in chosen and not (field == "step" and named_step)
        if missing and (likely := _likely(field, records, chosen.values())):
            option = shlex.quote(f"{field}={likely}")
            notes.append(f"If {likely!r} holds the {field}, add --map {option}.")
    seen = {plain_name(name) for name in [*column_names(records), *chosen.values()]}
    columns = {field: [column] for field, column in chosen.items()}
    for field in ("step", "prompt", "completion", "problem_id", "reward", "advantage", "truncated"):
        if field not in given and (field != "prompt" or "messages" not in chosen):
            unseen = [name for name in USUAL_NAMES[field] if name not in seen]
            columns[field] = columns.get(field, []) + unseen
    return columns


def _numeric_columns(field: str, records: Sequence[Record], taken: Collection[str]) -> list[str]:
    """The free columns of numbers whose names have a word for the step or the reward."""
    named = [n for n in column_names(records) if might_be(field, n) or _is_lookalike(field, n)]
    return [
        name
        for name in named
        if name not in taken and (values := _values(name, records))
        if all(_is_number(field, value) for value in values)
    ]


def _likely(field: str, records: Sequence[Record], taken: Collection[str]) -> str | None:
    found = _numeric_columns(field, records, taken)
    return found[0] if len(found) == 1 else None


def _is_lookalike(field: str, name: str) -> bool:
    own = plain_name(name.rpartition(".")[2])
    usual = own in USUAL_NAMES[field]
    return not usual and looks_like(field, own) and ("." not in name or _nests(field, name))


def _lookalike(field: str, records: Sequence[Record], taken: Collection[str]) -> str | None:
    """The column that looks like the step or the reward. Of several, the user chooses."""
    found = [n for n in _numeric_columns(field, records, taken) if _is_lookalike(field, n)]
    found = [name for name in found if not counts_updates(name)] or found
    if all(_values(name, records) == _values(found[0], records) for name in found):
        return next(iter(found), None)
    options = " or ".join(f"--map {shlex.quote(f'{field}={name}')}" for name in found)
    raise DumpError(f"More than one column could be the {field}. Choose with {options}.")


def _choose(
    given: dict[str, list[str]], records: Sequence[Record], names_have_steps: bool
) -> dict[str, str]:
    names = column_names(records)
    taken = {plain_name(column) for columns in given.values() for column in columns}
    chosen: dict[str, str] = {field: columns[0] for field, columns in given.items()}
    for field in USUAL_NAMES:
        if field not in chosen and (found := _candidates(field, names, taken, records, chosen)):
            _refuse_doubt(field, found, records)
            chosen[field] = found[0]
            taken.add(plain_name(found[0]))
    if "messages" in chosen and "prompt" not in given and "." in chosen.get("prompt", ""):
        del chosen["prompt"]  # the conversation has what the policy really saw
    _settle_conversation(chosen, given, records)
    for field in _NUMBER_FIELDS:
        needed = field not in chosen and not (field == "step" and names_have_steps)
        if needed and (lookalike := _lookalike(field, records, chosen.values())):
            chosen[field] = lookalike
    for field, resorts in LAST_RESORTS.items():
        supplied = names_have_steps if field == "step" else "messages" in chosen
        needed = field not in chosen and not supplied
        found = [
            name
            for resort in resorts
            for name in names
            if needed and plain_name(name) == resort and name not in chosen.values()
            if _suits(field, _values(name, records))
        ]
        if found:
            _refuse_doubt(field, found, records)
            chosen[field] = found[0]
    if "completion" not in chosen and "messages" not in chosen:
        raise DumpError(_no_text_message(records))
    return chosen


def _candidates(
    field: str, names: list[str], taken: set[str], records: Sequence[Record], chosen: dict[str, str]
) -> list[str]:
    """Top-level columns by a usual name; failing that, nested ones, or any list of messages."""
    free = [name for name in names if plain_name(name) not in taken]
    usual = USUAL_NAMES[field]
    found = [name for alias in usual for name in free if plain_name(name) == alias]
    if not found and field in ("step", "prompt", "completion", "reward", "problem_id"):
        own = tuple(f"{column}." for column in chosen.values())
        nested = [name for name in free if not name.startswith(own) and _nests(field, name)]
        last = {name: plain_name(name.replace("/", ".").rpartition(".")[2]) for name in nested}
        found = [name for alias in usual for name in nested if last[name] == alias]
    if not found and field == "messages" and "completion" not in chosen:
        found = free
    return [name for name in found if _suits(field, _values(name, records))]


def _nests(field: str, name: str) -> bool:
    """A `score` or an `output` inside a judge's verdict or a usage count is not the rollout's."""
    parent = plain_name(name.replace("/", ".").rpartition(".")[0])
    return bool(parent) and not any(word in parent for word in ("judge", "usage", "config", "ref"))


def _suits(field: str, values: list[Any]) -> bool:
    """Whether a column's first values could be this field. An empty column could."""
    if field == "messages":
        return any(is_conversation(parse_nested(value)) for value in values)
    if field == "split":
        return bool(values) and all(split_name(str(v)) in ("train", "eval") for v in values)
    if field == "reasoning":
        return any(isinstance(value, str) and " " in value for value in values)
    if not values:
        return True
    if field in ("prompt", "completion"):
        return any(_is_text(value) for value in values)
    if field in ("step", "reward", "advantage"):
        return any(_is_number(field, value) for value in values)
    return not isinstance(values[0], list | dict)


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and not isinstance(value[0], int | float)
    return isinstance(value, str) or bool({"role", "content", "text"} & as_dict(value).keys())


def _is_number(field: str, value: Any) -> bool:
    try:
        to_step(value) if field == "step" else to_number(value)
    except ValueError:
        return field == "reward" and isinstance(parse_nested(value), dict)
    return True


def _refuse_doubt(field: str, found: list[str], records: Sequence[Record]) -> None:
    """Two different texts that could each be the completion are never chosen between."""
    if field not in ("completion", "messages") or plain_name(found[0]) == field:
        return
    first = _values(found[0], records)
    rivals = [
        name
        for name in found[1:]
        if _values(name, records) != first
        and any(_values(name, [r]) and _values(found[0], [r]) for r in records)
    ]
    if rivals:
        options = " or ".join(f"--map {shlex.quote(f'{field}={n}')}" for n in [found[0], *rivals])
        raise DumpError(
            f"More than one column could be the {field}. Choose with {options}. "
            f"The columns are: {some(column_names(records), 40)}."
        )


def _settle_conversation(
    chosen: dict[str, str], given: dict[str, list[str]], records: Sequence[Record]
) -> None:
    """Beside a completion, a list of messages is the whole rollout or only its prompt."""
    if "messages" not in chosen or "messages" in given:
        return
    conversations = [parse_nested(value) for value in _values(chosen["messages"], records)]
    conversations = [value for value in conversations if is_conversation(value)]
    answered = any(split_conversation(messages[-1:])[1] for messages in conversations)
    has_turns = any(split_conversation(messages)[1] for messages in conversations)
    if "completion" in given or ("completion" in chosen and not answered):
        chosen.setdefault("prompt", chosen.pop("messages"))
    elif has_turns:
        chosen.pop("completion", None)
        chosen.pop("reasoning", None)
    else:
        chosen.setdefault("prompt", chosen.pop("messages"))


def _is_prose(value: str) -> bool:
    return " " in value.strip() or len(value) > 40 or not value.isascii()


def prose_lengths(records: Sequence[Record]) -> dict[str, int]:
    """The characters in each column that holds more than single words."""
    names = column_names(records[:_JUDGED_ROWS])
    texts = {
        n: [v for v in _values(n, records[:_JUDGED_ROWS]) if isinstance(v, str)] for n in names
    }
    return {name: sum(map(len, v)) for name, v in texts.items() if any(map(_is_prose, v))}


def _no_text_message(records: Sequence[Record]) -> str:
    lengths = prose_lengths(records)
    listed = f"The columns are: {some(column_names(records), 40)}."
    if not lengths:
        return (
            "The dump holds no text that a model wrote, so there is no behaviour to find. "
            f"{listed} Log the completions, or name their column with --map completion=COLUMN. "
            "For a file of metrics, use `rolloutdiff doctor`."
        )
    prompts = [name for name in lengths if plain_name(name) in USUAL_NAMES["prompt"]]
    others = [name for name in lengths if name not in prompts]
    if not prompts and len(others) > 1:
        prompts, others = others[:1], others[1:]
    likeliest = max(others, key=lengths.__getitem__, default="COLUMN")
    options = [f"prompt={name}" for name in prompts[:1]] + [f"completion={likeliest}"]
    for field, usual in USUAL_NAMES.items():
        known = any(plain_name(name) in usual for name in column_names(records))
        if field in _NUMBER_FIELDS and not known and (likely := _likely(field, records, lengths)):
            options.append(f"{field}={likely}")
    typed = " ".join(f"--map {shlex.quote(option)}" for option in options)
    return f"Cannot tell which column holds the completion. {listed} Name it, as in: {typed}"
