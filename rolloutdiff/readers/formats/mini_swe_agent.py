"""mini-swe-agent's `<task>/<task>.traj.json`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.agent_runs import CUT_OFF, NAMED_TASK, AgentRuns
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.messages import is_message, split_conversation, unwrapped
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict, as_list, dig


class MiniSweAgent(AgentRuns):
    name = "mini-swe-agent"
    file_pattern = re.compile(r"\.traj(?i:\.json(\.gz|\.zst)?)$")

    def recognises(self, source: DumpFile, record: Record) -> bool:
        if str(record.get("trajectory_format")).startswith("mini-swe-agent"):
            return True
        return self.is_own(source.name) and has_keys(record, "info", "messages")

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        info = as_dict(record.get("info"))
        prompt, turns = split_conversation(unwrapped(_messages(as_list(record.get("messages")))))
        yield {
            "messages": prompt + [_as_output(turn) for turn in turns],
            "task": record.get("instance_id"),
            NAMED_TASK: record.get(NAMED_TASK),
            "exit_status": info.get("exit_status"),
            CUT_OFF: str(info.get("exit_status")).endswith("Exceeded"),
            "model": dig(info, "config", "model", "model_name"),
            "reward": record.get("reward", info.get("reward")),
            "resolved": record.get("resolved", info.get("resolved")),
            **as_dict(info.get("model_stats")),
        }


def _messages(logged: list[Any]) -> Iterator[Any]:
    """A reply that could not be parsed is kept only inside the complaint about it. The `exit`
    message is the scaffold's own record."""
    for message in logged:
        if rejected := dig(message, "extra", "model_response"):
            yield {"role": "assistant", "content": rejected}
        elif dig(message, "extra", "interrupt_type") and dig(message, "extra", "response"):
            yield from filter(is_message, unwrapped([message["extra"]["response"]]))
        if dig(message, "role") != "exit":
            yield message


def _as_output(message: Any) -> Any:
    """Without tool calls, a command's output comes back as a message from the user."""
    is_output = dig(message, "role") == "user" and not dig(message, "extra", "interrupt_type")
    return message | {"role": "tool"} if is_output else message
