"""Home-made logs whose records are not one rollout each: lists of samples, or single messages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rolloutdiff.readers.fields import INHERITED
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.lookalikes import LAST_RESORTS, SETTINGS_KEYS, USUAL_NAMES
from rolloutdiff.readers.messages import CONVERSATION_IDS, is_conversation, is_message, role_of
from rolloutdiff.readers.plan import Numbered, Record
from rolloutdiff.readers.values import as_dict, parse_list, plain_name

Columns = Mapping[str, Sequence[str]]

_SAMPLE_LISTS = {"completions", "responses", "outputs", "generations", "samples", "rollouts"}
_SAMPLE_LISTS |= {"choices"}
TEXT_NAMES = {*USUAL_NAMES["completion"], *USUAL_NAMES["messages"]}
_SAMPLE_TEXT_NAMES = TEXT_NAMES | set(LAST_RESORTS["completion"])
_LEVELS = 4
_PROMPT_NAMES = set(USUAL_NAMES["prompt"])
#: Lists whose items have an `input` or an `output`, and are parts of one rollout.
_PARTS_OF_A_ROLLOUT = {"tool_calls", "calls", "tools", "steps", "turns", "actions", "events"}
_PARTS_OF_A_ROLLOUT |= {"tests", "test_cases", "demos", "few_shot", "shots"}
_MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "reasoning_content")


def is_one_message(record: Record) -> bool:
    has_role = isinstance(record.get("role"), str) and "content" in record
    return has_role and TEXT_NAMES.union(_PROMPT_NAMES).isdisjoint(map(plain_name, record))


def join_messages(records: Iterator[Numbered]) -> Iterator[Numbered]:
    """Records as they are, but a run of single messages with the same ids as one conversation."""
    names = (*CONVERSATION_IDS, *USUAL_NAMES["problem_id"])

    def conversation(numbered: Numbered) -> list[Any] | None:
        record = numbered[1]
        return [record.get(name) for name in names] if is_one_message(record) else None

    for ids, run in groupby(records, conversation):
        if ids is None:
            yield from run
            continue
        rows = list(run)
        if len({role_of(record) for _, record in rows}) == 1:
            yield from rows
            continue
        starts = [n for n, (_, r) in enumerate(rows) if n == 0 or role_of(r) == "system"]
        starts = starts if role_of(rows[0][1]) == "system" and not any(ids) else [0]
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
            messages = [record for _, record in rows[start:stop]]
            filled = (pair for m in messages for pair in m.items() if pair[1] not in (None, ""))
            others = {key: value for key, value in filled if key not in _MESSAGE_KEYS}
            yield rows[start][0], others | {"messages": messages}


def with_lists(record: Record, columns: Columns) -> Record:
    """Lists that were saved as text, as in a cell of a CSV file, if they are lists of samples.

    A completion may itself look like a list, so either its column is named as one, or a list of
    as many rewards lies beside it.
    """
    cells = {k: v.strip() for k, v in record.items() if type(v) is str and "[" in v[:3]}
    if not cells:
        return record
    lists = {key: items for key, cell in cells.items() if (items := parse_list(cell))}
    for key in cells.keys() - lists.keys():
        if plain_name(key) in _SAMPLE_LISTS and cells[key].startswith(("['", '["', "[{")):
            raise UnreadableError(f"the list in {key!r} is broken or cut short")
    sizes = {len(v) for k, v in lists.items() if plain_name(k) in USUAL_NAMES["reward"]} - {1}
    texts = TEXT_NAMES | {plain_name(name) for name in columns.get("completion", ())}
    for key, items in lists.items():
        named = plain_name(key) in _SAMPLE_LISTS or key in columns.get("samples", ())
        if isinstance(items[0], str | dict | list) and (
            named or (plain_name(key) in texts and len(items) in sizes)
        ):
            scores = (*USUAL_NAMES["reward"], *USUAL_NAMES["advantage"])
            return record | {
                name: other
                for name, other in lists.items()
                if len(other) == len(items) or plain_name(name) in scores
            }
    return record


def unnest(record: Record, columns: Columns, levels: int = _LEVELS) -> Iterator[Record]:
    """One record a sample. Each inherits the values beside its list, and its own of like lists."""
    key = _samples_key(record, columns) if levels else None
    if key is None:
        inner = _with_inner_samples(record, columns, levels) if levels else None
        yield from (record,) if inner is None else unnest(inner, columns, levels - 1)
        return
    samples = record[key]
    parallel = _parallel_lists(record, key)
    # Beside a list of whole rollouts, an `output` is a setting.
    settings = TEXT_NAMES if _lists_rollouts(record, key) else ()
    shared = {n: v for n, v in record.items() if n != key and plain_name(n) not in settings}
    parallel = [name for name in parallel if name in shared]
    inherited = shared.keys() - {*parallel, INHERITED} if len(samples) > 1 else set()
    inherited |= set(record.get(INHERITED, "").split("\t")) - {key, *parallel}
    for position, sample in enumerate(samples):
        child = shared | {name: _item(record[name], position) for name in parallel}
        child[INHERITED] = "\t".join(sorted(inherited - as_dict(sample).keys()))
        if isinstance(sample, dict) and not is_message(sample):
            yield from unnest(child | sample, columns, levels - 1)
        else:
            yield from unnest(child | {key: sample}, columns, levels - 1)


def _has_text(record: Record, columns: Columns) -> bool:
    """Whether a record holds a completion of its own."""
    names = TEXT_NAMES | {plain_name(name) for name in columns.get("completion", ())}
    return any(
        is_conversation(value) or (isinstance(value, str) and plain_name(key) in TEXT_NAMES)
        for key, value in record.items()
        if plain_name(key) in names and plain_name(key) != "messages"
    )


def _lists_rollouts(record: Record, key: str) -> bool:
    """Whether the items of a list have prompts, and the record that holds it has none."""
    names = {plain_name(name) for name in as_dict(record[key][0])}
    return (
        len(names) > 1
        and not names.isdisjoint(_PROMPT_NAMES)
        and plain_name(key) not in _PARTS_OF_A_ROLLOUT
        and _PROMPT_NAMES.isdisjoint(map(plain_name, record))
        and not any(map(is_conversation, record.values()))
    )


def _with_inner_samples(record: Record, columns: Columns, levels: int) -> Record | None:
    """The record with the keys of an inner object at its top, if the samples lie in that."""
    inner = [
        key
        for key, value in record.items()
        if type(value) is dict and key not in SETTINGS_KEYS
        if any(type(item) in (list, dict) for item in value.values())
    ]
    if not inner or _has_text(record, columns) or any(map(is_conversation, record.values())):
        return None
    if any("." in name for field in ("completion", "messages") for name in columns.get(field, ())):
        return None
    for key in inner:
        value: Record = record[key]
        others = {name: other for name, other in record.items() if name != key}
        if _samples_key(value, columns):
            return others | value
        items = [{"id": name} | item for name, item in value.items() if type(item) is dict]
        if len(items) == len(value) > 1 and _lists_rollouts(others | {key: items}, key):
            return others | {key: items}
        if levels > 1 and (deeper := _with_inner_samples(value, columns, levels - 1)):
            return others | deeper
    return None


def _item(values: list[Any] | Record, position: int) -> Any:
    if isinstance(values, dict):
        return {name: inner[position] for name, inner in values.items()}
    return values[position]


def _parallel_lists(record: Record, key: str) -> list[str]:
    size = len(record[key])
    parallel = []
    for name, value in record.items():
        if (
            isinstance(value, dict)
            and value
            and all(isinstance(inner, list) and len(inner) == size for inner in value.values())
        ):
            parallel.append(name)
        if name == key or not isinstance(value, list) or is_conversation(value):
            continue
        if len(value) == size:
            parallel.append(name)
        elif value and plain_name(name) in (*USUAL_NAMES["reward"], *USUAL_NAMES["advantage"]):
            raise UnreadableError(f"{name!r} has {len(value)} values for {size} samples")
    return parallel


def _samples_key(record: Record, columns: Columns) -> str | None:
    lists = [key for key, value in record.items() if type(value) is list and value]
    if not lists:
        return None
    lists = [key for key in lists if not is_conversation(record[key])]
    for key in lists:
        if key in columns.get("samples", ()):
            return key
    completion = {plain_name(name) for name in columns.get("completion", ())}
    if whole := next((key for key in lists if _lists_rollouts(record, key)), None):
        return whole
    if _has_text(record, columns):
        return None
    return next((key for key in lists if _holds_samples(key, record[key][0], completion)), None)


def _holds_samples(key: str, first: Any, completion: set[str], levels: int = _LEVELS) -> bool:
    named = plain_name(key) in completion | TEXT_NAMES | _SAMPLE_LISTS
    if not isinstance(first, dict):
        return (
            named
            and plain_name(key) != "choices"
            and (
                isinstance(first, str)
                or (isinstance(first, list) and bool(first) and not isinstance(first[0], int))
            )
        )
    if "type" in first and "text" in first and plain_name(key) not in _SAMPLE_LISTS:
        return False  # blocks of one message
    if any(
        plain_name(name) in completion | (_SAMPLE_TEXT_NAMES if named else TEXT_NAMES)
        for name in first
    ):
        return True
    return levels > 0 and any(
        _holds_samples(name, value[0], completion, levels - 1)
        for name, value in first.items()
        if isinstance(value, list) and value
    )
