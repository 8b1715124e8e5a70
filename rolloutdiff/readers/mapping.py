"""Which column holds which field: the format's word, the user's `--map`, or a guess."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rolloutdiff.errors import DumpError, UsageError, suggest
from rolloutdiff.readers.fields import DERIVED, FIELDS, INHERITED
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.hints import (
    NUMBER_FIELDS,
    column_names,
    is_lookalike,
    is_nested_in_rollout,
    is_number,
    likely,
    no_text_message,
    numeric_columns,
    values_of,
)
from rolloutdiff.readers.lookalikes import (
    LAST_RESORTS,
    USUAL_NAMES,
    counts_updates,
)
from rolloutdiff.readers.messages import is_conversation, split_conversation
from rolloutdiff.readers.numbering import BY_NAME
from rolloutdiff.readers.paths import split_name
from rolloutdiff.readers.plan import Record
from rolloutdiff.readers.values import (
    as_dict,
    dig,
    number_or_none,
    parse_nested,
    plain_name,
)
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import COMPONENT_PREFIX

#: A file whose path gives a step, and that step.
NamedStep = tuple[str, int] | None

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
        if field == "step" and column.startswith(BY_NAME):
            columns[field] = [DERIVED + column]  # no row has it, so each takes its file's step
            continue
        head, _, rest = column.replace("[]", "").partition(".")
        through_list = any(isinstance(record.get(head), list) for record in records)
        if rest and through_list and not rest.partition(".")[0].lstrip("-").isdigit():
            columns["samples"], column = [head], rest
        columns[field] = [column]
    return columns


def format_columns(kind: Format, given: dict[str, list[str]]) -> dict[str, list[str]]:
    """A trainer's own mapping, with the user's on top."""
    columns = {field: list(names) for field, names in kind.columns.items()}
    if "completion" in given:
        columns.pop("messages", None)
    return columns | given


def guess_columns(
    given: dict[str, list[str]], records: Sequence[Record], named_step: NamedStep, notes: list[str]
) -> dict[str, list[str]]:
    """The mapping for a home-made log whose first rollouts are `records`.

    Usual names that these lack stay in the mapping, since later rows may have them.
    """
    chosen = _choose(given, records, named_step is not None)
    stated = ", ".join(f"{field}={column.lstrip(DERIVED)}" for field, column in chosen.items())
    guessed = [
        field
        for field in NUMBER_FIELDS
        if field in chosen.keys() - given and is_lookalike(field, chosen[field])
    ]
    doubt = f" Guessed by name: {' and '.join(guessed)}; --map FIELD=COLUMN chooses another."
    notes.append(f"Columns: {stated}.{doubt if guessed else ''}")
    if named_step and "step" not in chosen:
        notes.append(f"Steps are taken from the names: {named_step[0]} is step {named_step[1]}.")
    for field in NUMBER_FIELDS:
        missing = field not in chosen and not (field == "step" and named_step)
        if missing and (offer := likely(field, records, chosen.values())):
            option = shlex.quote(f"{field}={offer}")
            notes.append(f"If {offer!r} holds the {field}, add --map {option}.")
    if "step" not in chosen:
        usual = (*USUAL_NAMES["step"], *LAST_RESORTS["step"])
        for name in column_names(records):
            if plain_name(name) in usual and (fractions := _fractions(name, records)):
                notes.append(
                    f"{name!r} is not taken for the step, since it has values that are not whole "
                    f"numbers, such as {fractions[0]}. Log the trainer's step beside it."
                )
    seen = {plain_name(name) for name in [*column_names(records), *chosen.values()]}
    columns = {field: [column] for field, column in chosen.items()}
    for field in ("step", "prompt", "completion", "problem_id", "reward", "advantage", "truncated"):
        if field not in given and (field != "prompt" or "messages" not in chosen):
            unseen = [name for name in USUAL_NAMES[field] if name not in seen]
            columns[field] = columns.get(field, []) + unseen
    return columns


def has_step(records: Sequence[Record]) -> bool:
    names = column_names(records)
    return any(plain_name(n) in USUAL_NAMES["step"] or is_lookalike("step", n) for n in names)


def _fractions(column: str, records: Sequence[Record]) -> list[Any]:
    values = values_of(column, records)
    return [v for v in values if number_or_none(v) is not None and not is_number("step", v)]


def _lookalike(field: str, records: Sequence[Record], taken: Collection[str]) -> str | None:
    """The column that looks like the step or the reward. Of several, the user chooses."""
    found = [n for n in numeric_columns(field, records, taken) if is_lookalike(field, n)]
    found = [name for name in found if not counts_updates(name)] or found
    if all(values_of(name, records) == values_of(found[0], records) for name in found):
        return next(iter(found), None)
    options = " or ".join(f"--map {shlex.quote(f'{field}={name}')}" for name in found)
    raise DumpError(f"More than one column could be the {field}. Choose with {options}.")


def _choose(
    given: dict[str, list[str]], records: Sequence[Record], names_have_steps: bool
) -> dict[str, str]:
    names = column_names(records)
    chosen: dict[str, str] = {field: columns[0] for field, columns in given.items()}
    if "messages" not in given and any(
        map(_is_text, values_of(chosen.get("samples", ""), records))
    ):
        chosen.setdefault("completion", chosen["samples"])
    taken = {plain_name(column) for column in chosen.values()}
    for field in USUAL_NAMES:
        if field not in chosen and (found := _candidates(field, names, taken, records, chosen)):
            _refuse_doubt(field, found, records)
            chosen[field] = found[0]
            taken.add(plain_name(found[0]))
    if "messages" in chosen and "prompt" not in given and "." in chosen.get("prompt", ""):
        del chosen["prompt"]  # the conversation has what the policy really saw
    _settle_conversation(chosen, given, records)
    for field in NUMBER_FIELDS:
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
            if _suits(field, values_of(name, records))
            if field != "step" or not _fractions(name, records)
        ]
        if found:
            _refuse_doubt(field, found, records)
            chosen[field] = found[0]
    if "completion" not in chosen and "messages" not in chosen:
        raise DumpError(no_text_message(records))
    return chosen


def _candidates(
    field: str, names: list[str], taken: set[str], records: Sequence[Record], chosen: dict[str, str]
) -> list[str]:
    """Top-level columns by a usual name; failing that, nested ones, or any list of messages."""
    free = [name for name in names if plain_name(name) not in taken]
    if field == "completion" and records:  # what all samples of a list share is none of them
        shared = records[0].get(INHERITED, "").split("\t")
        free = [name for name in free if name.partition(".")[0] not in shared]
    usual = USUAL_NAMES[field]
    found = [name for alias in usual for name in free if plain_name(name) == alias]
    objects = [name for name in found if isinstance(dig(values_of(name, records), 0), dict)]
    found = [name for name in found if _suits(field, values_of(name, records))]
    if not found and field in ("step", "prompt", "completion", "reward", "problem_id"):
        own = tuple(f"{column}." for column in chosen.values())
        nested = [name for name in free if not name.startswith(own) and is_nested_in_rollout(name)]
        last = {name: plain_name(name.replace("/", ".").rpartition(".")[2]) for name in nested}
        found = [name for alias in usual for name in nested if last[name] == alias]
    if not found and field == "messages" and "completion" not in chosen:
        found = free
    found = [name for name in found if _suits(field, values_of(name, records))]
    # A question that is an object with no text of a usual name is taken whole.
    return found or (objects if field == "prompt" else [])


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
        return any(is_number(field, value) for value in values)
    return not isinstance(values[0], list | dict)


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and not isinstance(value[0], int | float)
    return isinstance(value, str) or bool({"role", "content", "text"} & as_dict(value).keys())


def _refuse_doubt(field: str, found: list[str], records: Sequence[Record]) -> None:
    """Raises if two columns with different texts could each be the completion."""
    if field not in ("completion", "messages") or plain_name(found[0]) == field:
        return
    first = values_of(found[0], records)
    rivals = [
        name
        for name in found[1:]
        if values_of(name, records) != first
        and any(values_of(name, [r]) and values_of(found[0], [r]) for r in records)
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
    conversations = [parse_nested(value) for value in values_of(chosen["messages"], records)]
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
