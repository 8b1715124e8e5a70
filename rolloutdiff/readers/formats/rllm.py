"""rLLM's episode logs: a folder a step, and in it a file an episode."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, ClassVar

from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.agent_runs import CUT_OFF, AgentRuns
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.messages import join_exchanges, role_of
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, score_or_none, to_text

_GROUP = DERIVED + "group"


class Rllm(AgentRuns):
    name = "rllm"
    columns: ClassVar[Columns] = {
        **AgentRuns.columns,
        "problem_id": ["task_hash"],
        "group_key": [_GROUP],
    }
    file_pattern = re.compile(r"(^|/)episode_hash[^/]*(?i:\.json(\.gz|\.zst)?)$")

    def recognises(self, source: DumpFile, record: Record) -> bool:
        return has_keys(record, "episode_id", "trajectories", "task", "is_correct")

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Each agent of an episode has a trajectory, and is set against its own kind."""
        trajectories = [as_dict(each) for each in as_list(record.get("trajectories"))]
        if not trajectories:
            raise UnreadableError("the episode ended before any agent ran")
        ending = str(record.get("termination_reason")).lower()
        shared = {k: v for k, v in record.items() if k not in ("trajectories", "metrics")}
        for trajectory in trajectories:
            steps = [as_dict(step) for step in as_list(trajectory.get("steps"))]
            yield (
                as_dict(record.get("metrics"))
                | shared
                | {
                    "messages": _conversation(steps, record.get("task")),
                    "reward": _reward(trajectory, steps),
                    "agent": trajectory.get("name"),
                    CUT_OFF: "exceeded" in ending,
                    _GROUP: to_text(trajectory.get("name")),
                }
            )


def _reward(trajectory: Record, steps: list[Record]) -> Any:
    scores = [score for step in steps if (score := score_or_none(step.get("reward"))) is not None]
    stated = trajectory.get("reward")
    return sum(scores) if stated is None and scores else stated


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
