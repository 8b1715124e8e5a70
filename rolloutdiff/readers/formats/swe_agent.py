"""SWE-agent's `<task>.traj`."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable
from itertools import pairwise

from rolloutdiff.readers.files import DumpFile, uncompressed_name
from rolloutdiff.readers.formats.agent_runs import CUT_OFF, NAMED_TASK, AgentRuns
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.messages import Message, by_policy, is_conversation, split_conversation
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, to_text

_LIMITS = re.compile(r"exit_(cost|context|total_execution_time)")
#: The harness ends a run with a turn of its own, in the policy's name.
_EXIT = re.compile(r"[Ee]xit(ing)? due to ")


class SweAgent(AgentRuns):
    name = "swe-agent"
    file_pattern = re.compile(r"\.traj(\.gz|\.zst)?$")

    def recognises(self, source: DumpFile, record: Record) -> bool:
        if uncompressed_name(source.name).endswith(".traj"):
            return any(
                isinstance(record.get(key), list) for key in ("history", "trajectory", "attempts")
            )
        whole = has_keys(record, "trajectory", "info", "environment")
        return whole and is_conversation(record.get("history"))

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Each attempt is a rollout. The file's own keys repeat the chosen one, if any is."""
        attempts = [as_dict(attempt) for attempt in as_list(record.get("attempts"))]
        for attempt in attempts or [record]:
            is_chosen = attempt.get("history") == record.get("history")
            graded = as_dict(record.get("info")) | record if is_chosen else {}
            info = as_dict(attempt.get("info"))
            yield {
                "messages": _messages(attempt),
                "task": record.get("instance_id"),
                NAMED_TASK: record.get(NAMED_TASK),
                "exit_status": info.get("exit_status"),
                CUT_OFF: bool(_LIMITS.search(str(info.get("exit_status")))),
                "reward": graded.get("reward"),
                "resolved": graded.get("resolved"),
                **as_dict(info.get("model_stats")),
            }


def _messages(attempt: Record) -> list[Message]:
    """Demonstrations are no part of the task, and what answers a turn is a command's output."""
    history = [as_dict(m) for m in as_list(attempt.get("history")) if not dig(m, "is_demo")]
    prompt, turns = split_conversation(history)
    turns = [turn | {"role": "tool"} if turn.get("role") == "user" else turn for turn in turns]
    turns = _with_rejected(turns, [as_dict(step) for step in as_list(attempt.get("trajectory"))])
    last = max((n for n, turn in enumerate(turns) if by_policy(turn)), default=None)
    if last is not None and _EXIT.match(str(turns[last].get("content"))):
        turns[last] = {"role": "system", "content": turns[last]["content"]}
    return prompt + turns


def _with_rejected(turns: list[Message], steps: list[Record]) -> list[Message]:
    """An action that was blocked or did not parse is among the steps, and not in the history."""
    starts = [n for n, turn in enumerate(turns) if by_policy(turn)]
    if len(steps) <= len(starts):
        return turns
    kept = deque(turns[start:stop] for start, stop in pairwise([*starts, len(turns)]))
    merged = []
    for step in steps:
        said, action = to_text(step.get("response")) or "", to_text(step.get("action")) or ""
        first = kept[0][0] if kept else {}
        if first.get("content") == said and first.get("action", action) == action:
            merged += kept.popleft()
            continue
        calls = (
            [] if action.strip() in said else [{"name": "bash", "arguments": {"command": action}}]
        )
        merged.append({"role": "assistant", "content": said, "tool_calls": calls})
        merged.append({"role": "tool", "content": step.get("observation")})
    return merged
