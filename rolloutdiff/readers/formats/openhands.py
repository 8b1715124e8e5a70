"""OpenHands: a folder a conversation with a file an event, or a benchmark's `output.jsonl`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from rolloutdiff.readers.containers.json_files import read_value
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.agent_runs import AgentRuns
from rolloutdiff.readers.formats.base import Columns
from rolloutdiff.readers.messages import Message
from rolloutdiff.readers.paths import Place, locate, locate_folder
from rolloutdiff.readers.plan import Log, Part, Record, digest
from rolloutdiff.readers.values import as_dict, as_list, dig

_EVENT = re.compile(r"^(?P<own>.*)/events/event-[0-9]{5,}-[^/]*(?i:\.json(?:\.\w+)?)$")
#: Keys of a benchmark's row that hold its text, or more text than a column should.
_BULKY = ("history", "instruction", "instance", "metadata", "messages", "task")


class OpenHands(AgentRuns):
    name = "openhands"
    file_pattern = _EVENT

    def recognises(self, source: DumpFile, record: Record) -> bool:
        event = as_dict(record if self.is_own(source.path) else dig(record, "history", 0))
        is_v0 = "id" in event and isinstance(event.get("action"), str) and "args" in event
        return "source" in event and (is_v0 or isinstance(event.get("kind"), str))

    def document(self, part: Part) -> Record:
        return {"history": [read_value(source) for source in (part.source, *part.companions)]}

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """A conversation does not name its task, and its system prompt may hold the date. So the
        user's first message stands for the task."""
        others = {key: value for key, value in record.items() if key not in _BULKY}
        for messages in _branches([as_dict(event) for event in as_list(record.get("history"))]):
            asked = next((m.get("content") for m in messages if m.get("role") == "user"), None)
            texts = [dig(block, "text") for block in as_list(asked)] or asked
            task = record.get("instance_id") or (asked and f"task-{digest(texts)[:12]}")
            yield others | {"messages": messages, "task": task}

    def task_of(self, path: str) -> str | None:
        return None

    def locate(self, name: str) -> Place:
        if not re.search(r"(^|/)event-[0-9]{5,}-[^/]*$", name):
            return locate(name)
        return locate_folder("/".join(name.split("/")[:-3]))


def _branches(events: list[Record]) -> list[list[Message]]:
    """The conversation up to each last event. One with no parent follows the one before it."""
    places: dict[str, int] = {}
    parents = []
    for place, event in enumerate(events):
        parent = event.get("parent_id")
        parents.append(place - 1 if parent is None else places.get(str(parent), -1))
        places[str(event.get("id"))] = place
    branches: list[list[Message]] = []
    for place in sorted(set(range(len(events))) - set(parents)):
        path = [place]
        while parents[path[-1]] >= 0:
            path.append(parents[path[-1]])
        branches.append(_messages([events[n] for n in reversed(path)]))
    # A change of state hangs off the tree, and is no branch of the conversation.
    return [
        branch
        for n, branch in enumerate(branches)
        if branch not in branches[:n]
        if not any(
            len(other) > len(branch) and other[: len(branch)] == branch for other in branches
        )
    ]


def _v0_messages(event: Record) -> list[Message]:
    """Before the SDK, an event was an `action` with `args`, or an `observation`."""
    action, args = event.get("action"), as_dict(event.get("args"))
    if action in ("message", "system"):
        role = "system" if action == "system" else event.get("source")
        return [{"role": role, "content": args.get("content") or event.get("message")}]
    if action is None:
        is_seen = event.get("observation") not in ("agent_state_changed", "recall", "null")
        return [{"role": "tool", "content": event.get("content")}] if is_seen else []
    call = {"name": action, "arguments": {k: v for k, v in args.items() if k != "thought"}}
    reply = {"role": "assistant", "content": args.get("thought"), "tool_calls": [call]}
    return [reply] if event.get("source") == "agent" and action != "condensation" else []


def _messages(events: list[Record]) -> list[Message]:
    """Events that the model neither wrote nor saw, such as changes of state, are left out."""
    messages: list[Message] = []
    response = None
    for event in events:
        kind, tool = event.get("kind"), {"role": "tool", "name": event.get("tool_name")}
        if kind == "ActionEvent":
            call = event.get("tool_call") or {
                "name": tool["name"],
                "arguments": event.get("action"),
            }
            # Calls that were made at once are events of their own, with one response id.
            if response is None or response != event.get("llm_response_id"):
                messages.append(_reply(event, event.get("thought")) | {"tool_calls": []})
            messages[-1]["tool_calls"].append(call)
            response = event.get("llm_response_id")
            continue
        said = len(messages)
        if kind is None:
            messages += _v0_messages(event)
        elif kind == "MessageEvent":
            message = as_dict(event.get("llm_message"))
            by_agent = event.get("source") == "agent"
            role = "user" if event.get("source") == "user" else "system"
            messages.append(
                message | _reply(message, message.get("content"))
                if by_agent
                else message | {"role": role}
            )
        elif kind == "SystemPromptEvent":
            messages.append({"role": "system", "content": [event.get("system_prompt")]})
        elif kind == "ObservationEvent":
            observation = event.get("observation")
            messages.append(tool | {"content": dig(observation, "content") or observation})
        elif kind in ("AgentErrorEvent", "UserRejectObservation"):
            messages.append(tool | {"content": event.get("error") or event.get("rejection_reason")})
        elif kind == "ACPToolCallEvent" and event.get("status") not in ("pending", "in_progress"):
            call = {
                "name": event.get("tool_kind") or event.get("title"),
                "input": event.get("raw_input"),
            }
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append(tool | {"content": event.get("raw_output")})
        if len(messages) > said:
            response = None
    return messages


def _reply(holder: Record, content: Any) -> Message:
    """Each provider's reasoning has a key of its own."""
    thinking = [dig(block, "thinking") for block in as_list(holder.get("thinking_blocks"))]
    item = as_dict(holder.get("responses_reasoning_item"))
    reasoning = (
        holder.get("reasoning_content")
        or list(filter(None, thinking))
        or item.get("content")
        or item.get("summary")
    )
    return {"role": "assistant", "content": content, "reasoning_content": reasoning}
