"""SWE-agent's `<task>.traj`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rolloutdiff.readers.files import DumpFile, uncompressed_name
from rolloutdiff.readers.formats.agent_runs import CUT_OFF, NAMED_TASK, AgentRuns
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.messages import Message, is_conversation, split_conversation
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict, as_list, dig

_LIMITS = re.compile(r"exit_(cost|context|total_execution_time)")


class SweAgent(AgentRuns):
    name = "swe-agent"
    file_pattern = re.compile(r"\.traj(\.gz|\.zst)?$")

    def recognises(self, source: DumpFile, record: Record) -> bool:
        if uncompressed_name(source.name).endswith(".traj"):
            return isinstance(record.get("history", record.get("trajectory")), list)
        whole = has_keys(record, "trajectory", "info", "environment")
        return whole and is_conversation(record.get("history"))

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Demonstrations are no part of the task, and what answers a turn is a command's output."""
        history = [m for m in as_list(record.get("history")) if not dig(m, "is_demo")]
        prompt, turns = split_conversation([as_dict(message) for message in history])
        turns = [turn | {"role": "tool"} if turn.get("role") == "user" else turn for turn in turns]
        info = as_dict(record.get("info"))
        yield {
            "messages": prompt + (turns or _turns(as_list(record.get("trajectory")))),
            "task": record.get("instance_id"),
            NAMED_TASK: record.get(NAMED_TASK),
            "exit_status": info.get("exit_status"),
            CUT_OFF: bool(_LIMITS.search(str(info.get("exit_status")))),
            "reward": record.get("reward", info.get("reward")),
            "resolved": record.get("resolved", info.get("resolved")),
            **as_dict(info.get("model_stats")),
        }


def _turns(trajectory: list[object]) -> list[Message]:
    return [
        {"role": role, "content": dig(step, key)}
        for step in trajectory
        for role, key in (("assistant", "response"), ("tool", "observation"))
    ]
