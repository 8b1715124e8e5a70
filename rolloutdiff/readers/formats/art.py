"""OpenPipe ART's `trajectories/<split>/<step>.parquet`, and its older JSONL with a group a line."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.messages import as_given, is_message, join_exchanges, unwrapped
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, parse_nested

_HISTORY = "messages_and_choices"


class Art(Format):
    name = "art"
    columns: ClassVar[Columns] = {
        "messages": ["messages"],
        "group_key": ["group_index"],
        "reward": ["reward"],
        "truncated": ["finish_reason"],
    }

    def recognises(self, source: DumpFile, record: Record) -> bool:
        if has_keys(record, "group_index", "reward", "metrics", "metadata", "messages"):
            return "trajectory_json" in record or has_keys(record, "tools", "logs")
        return _HISTORY in as_dict(dig(record, "trajectories", 0))

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        if "trajectories" in record:
            group = {"group_index": log.row}
            return [
                _rollout(as_dict(t) | group, as_dict(t)) for t in as_list(record["trajectories"])
            ]
        whole = as_dict(parse_nested(record.get("trajectory_json")))
        if not whole and record.get("messages") is None:
            log.remark("Left out {rows} for groups in which every rollout failed.")
            return ()
        return (_rollout(record, whole),)


def _rollout(row: Record, whole: Record) -> Record:
    """`whole` is the trajectory as ART holds it, of which `messages` is a copy with less."""
    histories = [whole, *as_list(whole.get("additional_histories"))]
    items = [item for history in histories for item in as_list(dig(history, _HISTORY))]
    exchanges = whole.get("exchanges")
    if captured := _captured(as_dict(exchanges)):
        messages = join_exchanges(captured)
    else:
        items = items or as_list(row.get("messages")) or as_list(exchanges)
        messages = _with_examples(items)
    return {
        **as_dict(parse_nested(row.get("metrics"))),
        "messages": messages,
        "group_index": row.get("group_index"),
        "reward": row.get("reward"),
        "finish_reason": next(filter(None, (dig(i, "finish_reason") for i in items[::-1])), None),
        "metadata": parse_nested(row.get("metadata")),
    }


def _with_examples(items: list[Any]) -> list[Any]:
    """What precedes the first sampled message was given, even if its role is the assistant's."""
    sampled = (n for n, i in enumerate(items) if dig(i, "trainable") or not is_message(i))
    first = next(sampled, 0)
    return [*as_given(items[:first]), *unwrapped(items[first:])]


def _captured(exchanges: Record) -> list[tuple[list[Any], list[Any]]]:
    """The (request, reply) of each call, in any of the four APIs, in order of time."""
    calls = [as_dict(call) for listed in exchanges.values() for call in as_list(listed)]
    calls.sort(key=lambda call: str(call.get("start_time") or ""))
    return [
        (_request(as_dict(c.get("request"))), _reply(as_dict(c.get("response")))) for c in calls
    ]


def _request(request: Record) -> list[Any]:
    system = request.get("system") or request.get("instructions")
    asked = request.get("messages") or request.get("input") or request.get("prompt")
    messages = asked if isinstance(dig(asked, 0), dict) else [{"role": "user", "content": asked}]
    return [*([{"role": "system", "content": system}] if system else []), *as_list(messages)]


def _reply(response: Record) -> list[Any]:
    text = dig(response, "choices", 0, "text")
    return unwrapped([response]) if text is None else [{"role": "assistant", "content": text}]
