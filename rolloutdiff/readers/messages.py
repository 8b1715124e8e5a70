"""Chat messages as one text, with a record of who wrote which stretch of it."""

from __future__ import annotations

import re
from typing import Any

from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.values import as_dict, as_list, parse_nested, to_text

#: The fields of `schema.PIECE`, in order.
Piece = tuple[int, str, bool, int, int, str | None, str | None]
Message = dict[str, Any]

#: A reader sets this key of a message to say whether the policy wrote it, when the role does not.
BY_POLICY = "by_policy"

#: Roles of a message whose whole content is a call.
_CALL_ROLES = ("function_call", "tool_call", "tool_use", "tool_calls")
_ROLES = {
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "bot", "agent", "policy"), "assistant"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "environment", "env"), "tool"),
    **dict.fromkeys(_CALL_ROLES, "assistant"),
    "reasoning": "assistant",
    "function_call_output": "tool",
    **dict.fromkeys(("function_response", "tool_response", "tool_result", "tool_output"), "tool"),
}
#: Roles that stand for a tool in some logs, and for a simulated user in others.
_EITHER_ROLES = ("environment", "env")
#: The name of a tool whose calls are logged without one.
UNNAMED_TOOL = "tool"
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")
_KINDS = {"assistant": "text", "system": "system", "tool": "tool_result"}
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_BLOCK_TYPE = re.compile(r"text|image|audio|video|file|document|tool|function|thinking|reasoning")
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or ("from" in value and "value" in value) or _role(value) != ""


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def is_blocks(content: Any) -> bool:
    """Whether a message's content is a list of typed blocks, and not data that the model wrote."""
    blocks = as_list(content)
    return bool(blocks) and all(_BLOCK_TYPE.search(str(as_dict(b).get("type"))) for b in blocks)


def with_simulated_user(messages: list[Any]) -> list[Any]:
    """An environment that opens the conversation plays the user, except when it answers a call."""
    roles = [_stated_role(as_dict(message)) for message in messages]
    if next((role for role in roles if role != "system"), None) not in _EITHER_ROLES:
        return messages
    return [
        {**message, "role": "user"}
        if role in _EITHER_ROLES and not _makes_call(as_dict(previous))
        else message
        for role, message, previous in zip(roles, messages, [None, *messages], strict=False)
    ]


def split_conversation(messages: list[Any]) -> tuple[list[Any], list[Any]]:
    """The prompt is everything before the policy's first turn."""
    for position, message in enumerate(messages):
        if isinstance(message, dict) and _by_policy(message):
            return messages[:position], messages[position:]
    return messages, []


def render_prompt(value: Any) -> str:
    messages = _as_messages(value, "user")
    return (to_text(value) or "") if messages is None else _render(messages, "user").text()


def render_completion(value: Any) -> tuple[str, list[Piece] | None]:
    """The text, and its pieces unless it is one plain text by the policy."""
    messages = _as_messages(value, "assistant")
    if messages is None:
        return to_text(value) or "", None
    page = _render(messages, "assistant")
    plain = len(page.pieces) == 1 and page.pieces[0][1:4] == ("text", True, 0)
    return page.text(), None if plain or not page.pieces else page.pieces


def _as_messages(value: Any, role: str) -> list[Message] | None:
    if isinstance(value, dict):
        if is_message(value):
            return [value]
        content = value.get("content", value.get("text"))
        return None if content is None else [{**value, "role": role, "content": content}]
    if not isinstance(value, list):
        return None
    if value and all(isinstance(item, int) for item in value):
        raise UnreadableError("it holds token ids where text is needed; decode them first")
    items = [parse_nested(item) for item in value if item is not None]
    if any(map(is_message, items)):
        return [item if is_message(item) else {"role": role, "content": item} for item in items]
    return [{"role": role, "content": value}] if value else []


def _role(message: Message) -> str:
    if name := _stated_role(message):
        return _ROLES.get(name, name)
    return _ROLES.get(str(message.get("type")), "")


def _stated_role(message: Message) -> str:
    return str(message.get("role") or message.get("from") or "").lower()


def _by_policy(message: Message) -> bool:
    stated = message.get(BY_POLICY)
    return _role(message) == "assistant" if stated is None else bool(stated)


class _Page:
    """Text under construction."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._chunks: list[str] = []
        self._length = 0
        self._turn = -1
        self._by_policy = False
        self._turn_is_empty = True

    def text(self) -> str:
        return "".join(self._chunks)

    def write(self, text: str) -> None:
        self._chunks.append(text)
        self._length += len(text)

    def start_turn(self, header: str | None, by_policy: bool) -> None:
        self._turn += 1
        self._by_policy, self._turn_is_empty = by_policy, True
        if header is not None:
            self.write(f"\n\n[{header}]\n" if self._turn else f"[{header}]\n")

    def end_turn(self, kind: str) -> None:
        if self._turn_is_empty:
            self.add(kind, "")

    def add(
        self, kind: str, text: str, lead: str = "", name: str | None = None, key: str | None = None
    ) -> None:
        self.write(lead if self._turn_is_empty else "\n" + lead)
        self._turn_is_empty = False
        end = self._length + len(text)
        self.pieces.append((self._turn, kind, self._by_policy, self._length, end, name, key))
        self.write(text)


def _render(messages: list[Message], lone_role: str) -> _Page:
    """A single message of `lone_role` needs no header."""
    page = _Page()
    for message in messages:
        role = _role(message)
        bare = len(messages) == 1 and role == lone_role
        page.start_turn(None if bare else role, _by_policy(message))
        kind = _KINDS.get(role, "user")
        _write_message(page, message, kind)
        page.end_turn(kind)
    return page


def _write_message(page: _Page, message: Message, kind: str) -> None:
    if message.get("type") in (*_CALL_BLOCKS, "reasoning") and "role" not in message:
        _write_block(page, message, kind)
        return
    if _stated_role(message) in _CALL_ROLES:
        _write_call_message(page, message)
        return
    _write_reasoning(page, next((message[k] for k in _REASONING_KEYS if message.get(k)), None))
    keys = ("content", "value", "text", "parts", "output")
    content = next((message[key] for key in keys if message.get(key) is not None), None)
    tool = message.get("name") or message.get("function") if kind == "tool_result" else None
    for block in content if isinstance(content, list) else [content]:
        _write_block(page, block, kind, to_text(tool))
    calls = parse_nested(message.get("tool_calls") or message.get("function_call"))
    for call in [calls] if isinstance(calls, dict) else as_list(calls):
        _write_call(page, call)


def _makes_call(message: Message) -> bool:
    return _stated_role(message) in _CALL_ROLES or bool(message.get("tool_calls"))


def _write_call_message(page: _Page, message: Message) -> None:
    """Its content is one call, several, or only the arguments."""
    content = parse_nested(message.get("content") or message.get("value") or message)
    for call in content if isinstance(content, list) else [content]:
        keys = as_dict(call).keys()
        whole = "function" in keys or ("name" in keys and (len(keys) == 1 or keys & _ARGUMENT_KEYS))
        name = message.get("name") or UNNAMED_TOOL
        _write_call(page, call if whole else {"name": name, "arguments": call})


def _write_block(page: _Page, block: Any, kind: str, tool: str | None = None) -> None:
    block_type = block.get("type") if isinstance(block, dict) else None
    if block_type in _CALL_BLOCKS:
        _write_call(page, block)
    elif block_type in ("reasoning", "thinking"):
        keys = (*_REASONING_KEYS, "text", "content", "summary")
        _write_reasoning(page, next((block[key] for key in keys if block.get(key)), None))
    elif block_type == "tool_result":
        page.add("tool_result", _plain_text(block.get("content")))
    elif is_blocks([block]) and not block.get("text") and "text" not in str(block_type):
        page.write(f"[{block_type}]")
    elif text := _plain_text(block):
        page.add(kind, text, name=tool)


def _plain_text(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    texts = (block.get("text", block) if isinstance(block, dict) else block for block in blocks)
    return "\n".join(to_text(text) or "" for text in texts)


def _write_reasoning(page: _Page, reasoning: Any) -> None:
    if text := _plain_text(reasoning):
        page.add("reasoning", text, "<think>\n")
        page.write("\n</think>")


def _write_call(page: _Page, value: Any) -> None:
    value = parse_nested(value)
    call = as_dict(value) or {"arguments": value}
    function = parse_nested(call.get("function"))
    if isinstance(function, dict):
        call = function
    name = to_text(call.get("name") or call.get("function")) or ""
    page.add("tool_call", name, "[call] ", name)
    arguments = parse_nested(
        next((call[k] for k in _ARGUMENT_KEYS if call.get(k) is not None), None)
    )
    if not isinstance(arguments, dict):
        arguments = {"arguments": arguments or None}
    # Parquet pads every call with the arguments of all others, as nulls, and in its own order.
    for key in sorted(arguments, key=str):
        if arguments[key] is not None:
            page.add("tool_call", _argument_text(arguments[key]), f"{key}: ", name, str(key))


def _argument_text(value: Any) -> str:
    """Lists and objects stay JSON, unless that would hide lines of code behind escapes."""
    text = to_text(value) or ""
    if isinstance(value, list | dict) and "\\n" in text:
        items = value.values() if isinstance(value, dict) else value
        return "\n".join(_argument_text(item) for item in items if item is not None)
    return text
