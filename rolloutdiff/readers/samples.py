"""Home-made logs whose records are not one rollout each: lists of samples, or single messages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from rolloutdiff.readers.fields import INHERITED
from rolloutdiff.readers.leaves import Leaf
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.lookalikes import (
    OTHER_WORDS,
    PART_WORDS,
    USUAL_NAMES,
    looks_like,
    singulars,
)
from rolloutdiff.readers.messages import CONVERSATION_IDS, is_conversation, is_message, role_of
from rolloutdiff.readers.plan import Numbered, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, parse_list, plain_name

_TEXT_NAMES = {*USUAL_NAMES["completion"], *USUAL_NAMES["messages"], *USUAL_NAMES["prompt"]}
_SCORE_NAMES = {*USUAL_NAMES["reward"], *USUAL_NAMES["advantage"]}
_MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "reasoning_content")


def join_messages(records: Iterator[Numbered]) -> Iterator[Numbered]:
    """Records as they are, but a run of single messages with the same ids as one conversation."""
    names = (*CONVERSATION_IDS, *USUAL_NAMES["problem_id"])

    def conversation(numbered: Numbered) -> list[Any] | None:
        record = numbered[1]
        has_role = isinstance(record.get("role"), str) and "content" in record
        if has_role and _TEXT_NAMES.isdisjoint(map(plain_name, record)):
            return [record.get(name) for name in names]
        return None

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


def may_list_samples(leaf: Leaf, leaves: Sequence[Leaf]) -> bool:
    """Whether a column holds lists, or objects by their ids, whose items could be rollouts.

    A completion may itself look like a list. So a list that was saved as text, as in a cell of a
    CSV file, counts only under a name in the plural, or beside a list of as many rewards.
    """
    is_part = not (OTHER_WORDS | PART_WORDS).isdisjoint(singulars(leaf.own)[-1:])
    if not leaf.present or is_part or leaf.is_anothers:
        return False
    row, value = next((n, v) for n, v in enumerate(leaf.values) if v is not None)
    items = _items(value)
    if isinstance(value, str):
        sizes = {len(_items(each.values[row])) for each in leaves if each.own in _SCORE_NAMES}
        if not leaf.own.endswith("s") and len(items) not in sizes - {1}:
            return False
    elif leaf.is_text or (leaf.own == "choices" and isinstance(dig(items, 0), str)):
        return False
    return not is_conversation(items) and isinstance(dig(items, 0), str | dict | list)


def keyed_records(holder: Record) -> list[Record]:
    """Like objects, each with its key as its step or its id. None, if the values are not such."""
    items = list(holder.values())
    if len(items) < 2 or not all(as_dict(item).keys() & as_dict(items[0]).keys() for item in items):
        return []
    column = "step" if all(looks_like("step", key) for key in holder) else "id"
    return [{column: key} | item for key, item in holder.items()]


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return parse_list(value.strip()) if "[" in value[:3] else []
    if isinstance(value, dict):
        return keyed_records(value)
    return as_list(value)


def unnest(record: Record, paths: Sequence[str]) -> Iterator[Record]:
    """A record for each sample. `paths` lead to a list, to a list in each of its items, and so on.

    A sample inherits the values beside its list, and has its own of the lists as long as that.
    """
    if not paths:
        yield record
        return
    record, key = _hoisted(record, paths[0])
    value = record.get(key)
    samples = _items(value)
    if isinstance(value, str) and not samples and value.lstrip().startswith(("['", '["', "[{")):
        raise UnreadableError(f"the list in {key!r} is broken or cut short")
    if not samples or is_conversation(samples):
        yield from () if value == [] else unnest(record, paths[1:])
        return
    shared = {name: other for name, other in record.items() if name != key}
    parallel = {
        name: items
        for name, other in shared.items()
        if (items := _parallel(name, other, len(samples), isinstance(value, str)))
    }
    inherited = shared.keys() - {INHERITED} if len(samples) > 1 else set()
    inherited |= set(record.get(INHERITED, "").split("\t"))
    inherited -= {key, *parallel}
    for position, sample in enumerate(samples):
        child = shared | {name: items[position] for name, items in parallel.items()}
        is_record = isinstance(sample, dict) and not is_message(sample)
        child[INHERITED] = "\t".join(sorted(inherited - as_dict(sample).keys()))
        yield from unnest(child | (sample if is_record else {key: sample}), paths[1:])


def _hoisted(record: Record, path: str) -> tuple[Record, str]:
    """The record with the keys of the objects on a dotted path at its top, and the last key."""
    while path not in record:
        key, _, rest = path.partition(".")
        if not isinstance(record.get(key), dict):
            break
        record, path = {k: v for k, v in record.items() if k != key} | record[key], rest
    return record, path


def _parallel(name: str, value: Any, size: int, spelled: bool) -> list[Any]:
    """A value for each of `size` samples, or none. Siblings may have one prompt between them."""
    if isinstance(value, dict):
        lists = list(value.values())
        if not all(isinstance(items, list) and len(items) == size for items in lists):
            return []
        return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
    items = _items(value) if spelled else as_list(value)
    if not items or is_conversation(items):
        return []
    if len(items) == size:
        return items
    if plain_name(name) in _SCORE_NAMES:
        raise UnreadableError(f"{name!r} has {len(items)} values for {size} samples")
    is_shared = size % len(items) == 0 and isinstance(items[0], str | list)
    return [item for item in items for _ in range(size // len(items))] if is_shared else []
