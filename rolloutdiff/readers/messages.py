"""Chat messages in the spellings of the common APIs: what each is, and who wrote it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from rolloutdiff.readers.lookalikes import MODEL_WORDS, OTHER_WORDS, PROMPT_WORDS, singulars
from rolloutdiff.readers.values import as_dict, as_list, parse_nested

Message = dict[str, Any]

#: A reader sets this key of a message to say whether the policy wrote it, when the role does not.
BY_POLICY = "by_policy"

#: Keys that tie together the messages of one conversation, in a log with a row for each.
CONVERSATION_IDS = tuple(
    f"{word}_id"
    for word in ("conversation", "episode", "session", "trajectory", "rollout", "trace", "sample")
)

#: Roles of a message whose whole content is a call.
CALL_ROLES = ("function_call", "tool_call", "tool_use", "tool_calls")
_ROLES = {
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "bot", "agent", "policy"), "assistant"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "environment", "env"), "tool"),
    **dict.fromkeys(CALL_ROLES, "assistant"),
    "reasoning": "assistant",
    "function_call_output": "tool",
    **dict.fromkeys(("function_response", "tool_response", "tool_result", "tool_output"), "tool"),
}
_SEEN_WORDS = PROMPT_WORDS | {"observation", "ob", "state", "result", "feedback", "env", "tool"}
#: Roles that stand for a tool in some logs, and for a simulated user in others.
_EITHER_ROLES = ("environment", "env")
#: The APIs add a type for each new tool, and name them all in these ways.
_CALL_TYPE = re.compile(r"(\w+_)?(tool[_-]use|tool-call)|\w+_call|mcp_approval_request|program")
_RESULT_TYPE = re.compile(r"(\w+_)?tool[_-](result|response)|\w+_(call_result|output)")
_BLOCK_TYPE = re.compile(
    r"text|image|audio|video|file|document|tool|function|thinking|reasoning|refusal"
)


def is_call(item: Any) -> bool:
    return bool(_CALL_TYPE.fullmatch(str(as_dict(item).get("type"))))


def is_result(item: Any) -> bool:
    return bool(_RESULT_TYPE.fullmatch(str(as_dict(item).get("type"))))


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or ("from" in value and "value" in value) or role_of(value) != ""


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def is_blocks(content: Any) -> bool:
    """Whether a message's content is a list of typed blocks, and not data that the model wrote."""
    blocks = as_list(content)
    return bool(blocks) and all(_BLOCK_TYPE.search(str(as_dict(b).get("type"))) for b in blocks)


def role_of(message: Message) -> str:
    if name := stated_role(message):
        return _ROLES.get(name, name)
    if "type" not in message:
        return ""
    if is_call(message):
        return "assistant"
    return "tool" if is_result(message) else _ROLES.get(str(message["type"]), "")


def stated_role(message: Message) -> str:
    return str(message.get("role") or message.get("from") or "").lower()


def by_policy(message: Message) -> bool:
    stated = message.get(BY_POLICY)
    return role_of(message) == "assistant" if stated is None else bool(stated)


def unwrapped(items: Iterable[Any]) -> list[Any]:
    """The messages of a list that may also hold an API's whole responses, or their choices."""
    messages = []
    for item in map(parse_nested, items):
        if not isinstance(item, dict) or is_message(item):
            messages.append(item)
        elif choices := as_list(item.get("choices")):
            messages.append(as_dict(choices[0]).get("message", item))
        elif is_message(item.get("message")):
            messages.append(item["message"])
        elif item.get("object") == "response" or is_conversation(item.get("output")):
            messages += as_list(item.get("output"))
        else:
            messages.append(item)
    return messages


def as_turns(items: list[Any]) -> list[Any]:
    """Messages from a home-made list of turns: objects of what was seen and what was said."""
    if not items or is_conversation(items):
        return items
    texts = [pair for item in items for pair in as_dict(item).items() if isinstance(pair[1], str)]
    messages: list[Message] = []
    for key, text in texts:
        said = set(singulars(key))
        if said & _SEEN_WORDS and not (messages and messages[-1]["content"] == text):
            role = "user" if said & PROMPT_WORDS or not messages else "tool"
            messages.append({"role": role, "content": text})
        elif said & {*MODEL_WORDS, "thought"} and not said & (OTHER_WORDS | _SEEN_WORDS):
            messages.append({"role": "assistant", "content": text})
    return messages if any(map(by_policy, messages)) else items


def with_simulated_user(messages: list[Any]) -> list[Any]:
    """An environment that opens the conversation plays the user, except when it answers a call."""
    roles = [stated_role(as_dict(message)) for message in messages]
    if next((role for role in roles if role != "system"), None) not in _EITHER_ROLES:
        return messages
    return [
        {**message, "role": "user"}
        if role in _EITHER_ROLES and not _makes_call(as_dict(previous))
        else message
        for role, message, previous in zip(roles, messages, [None, *messages], strict=False)
    ]


def _makes_call(message: Message) -> bool:
    return stated_role(message) in CALL_ROLES or bool(message.get("tool_calls"))


def split_conversation(messages: list[Any]) -> tuple[list[Any], list[Any]]:
    """The prompt is everything before the policy's first turn."""
    for position, message in enumerate(messages):
        if isinstance(message, dict) and by_policy(message):
            return messages[:position], messages[position:]
    return messages, []


def as_given(messages: Iterable[Any]) -> list[Message]:
    """Messages that were put before the policy, such as worked examples, whatever their roles."""
    return [as_dict(message) | {BY_POLICY: False} for message in messages]


def join_exchanges(exchanges: Iterable[tuple[list[Any], list[Any]]]) -> list[Any]:
    """One conversation from the (request, reply) of each call of a model.

    A request may repeat the whole history, a shortened one or none. What is new in it is what
    follows its last turn by the assistant.
    """
    conversation: list[Any] = []
    for request, reply in exchanges:
        if conversation:
            roles = [role_of(as_dict(message)) for message in request]
            start = max((n + 1 for n, role in enumerate(roles) if role == "assistant"), default=0)
            news = zip(request[start:], roles[start:], strict=True)
            conversation += [message for message, role in news if role != "system"]
        else:
            conversation += as_given(request)
        conversation += reply
    return conversation
