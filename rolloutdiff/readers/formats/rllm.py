"""rLLM's episode logs: a folder a step, and in it a file an episode."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl

from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.formats.agent_runs import CUT_OFF, AgentRuns
from rolloutdiff.readers.formats.base import Columns
from rolloutdiff.readers.messages import join_exchanges, role_of
from rolloutdiff.readers.plan import Log, Plan, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, parse_list, to_text

_GROUP = DERIVED + "group"
_PRINTED_CALL = re.compile(r"\w+\(name='([^']*)', arguments=(.*?)(?:, metadata=.*)?\)\Z", re.DOTALL)


class Rllm(AgentRuns):
    name = "rllm"
    known_by = ("episode_id", "trajectories", "task", "is_correct")
    columns: ClassVar[Columns] = {
        **AgentRuns.columns,
        "problem_id": ["task_hash"],
        "group_key": [_GROUP],
    }
    file_pattern = re.compile(r"(^|/)episode_hash[^/]*(?i:\.json(\.gz|\.zst)?)$")

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Each agent of an episode has a trajectory, and is set against its own kind."""
        trajectories = [as_dict(each) for each in as_list(record.get("trajectories"))]
        if not trajectories:
            log.remark("Left out {rows} for episodes that failed before any agent ran.")
        task = str(record.get("episode_id")).rpartition(":")[0]
        ending = str(record.get("termination_reason")).lower()
        shared = {k: v for k, v in record.items() if k not in ("trajectories", "metrics")}
        for trajectory in trajectories:
            steps = [as_dict(step) for step in as_list(trajectory.get("steps"))]
            stated = trajectory.get("reward")
            yield (
                as_dict(record.get("metrics"))
                | shared
                | {
                    "messages": list(map(_with_calls, _conversation(steps, record.get("task")))),
                    "reward": dig(steps, -1, "reward") if stated is None else stated,
                    "agent": trajectory.get("name"),
                    CUT_OFF: "exceeded" in ending or "timeout" in ending,
                    _GROUP: f"{task}/{trajectory.get('name')}",
                }
            )

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        """The hash is of a task's metadata, which tasks with different prompts may share."""
        rows = table.with_columns(task=pl.col("group_key").str.extract(r"^(.*)/"))
        several = [pl.n_unique(n).over("step", "problem_id") > 1 for n in ("task", "prompt_digest")]
        shared = pl.col("problem_id").is_in(rows.filter(several)["problem_id"].implode())
        return table.with_columns(problem_id=pl.when(~shared).then("problem_id"))


def _with_calls(message: Any) -> Any:
    """The logger writes a call that is a dataclass as its `repr`."""
    calls = []
    for call in as_list(dig(message, "tool_calls")):
        if found := isinstance(call, str) and _PRINTED_CALL.match(call):
            call = {"name": found[1], "arguments": dig(parse_list(f"[{found[2]}]"), 0) or found[2]}
        calls.append(call)
    return message | {"tool_calls": calls} if calls else message


def _conversation(steps: list[Record], task: Any) -> list[Any]:
    """A step holds the chat up to its reply, or only an observation and the reply."""
    chats = [as_list(step.get("chat_completions")) for step in steps]
    if chats and all(chat == chats[0] for chat in chats) and _ends_in_reply(chats[0]):
        return chats[0]
    exchanges = []
    for position, (step, chat) in enumerate(zip(steps, chats, strict=True)):
        if _ends_in_reply(chat):
            exchanges.append((chat[:-1], chat[-1:]))
            continue
        seen = step.get("observation") or (None if position else dig(task, "question") or task)
        request = chat or [{"role": "tool" if position else "user", "content": to_text(seen)}]
        said = step.get("model_response") or to_text(step.get("action"))
        exchanges.append((request, [{"role": "assistant", "content": said}]))
    return join_exchanges(exchanges)


def _ends_in_reply(chat: list[Any]) -> bool:
    return bool(chat) and role_of(as_dict(chat[-1])) == "assistant"
