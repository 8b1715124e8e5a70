"""Chat messages as one text, with a record of who wrote which stretch of it."""

from __future__ import annotations

from typing import Any

from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.messages import (
    CALL_ROLES,
    Message,
    by_policy,
    is_blocks,
    is_call,
    is_message,
    is_result,
    role_of,
    stated_role,
    unwrapped,
)
from rolloutdiff.readers.values import as_dict, as_list, check_nesting, parse_nested, to_text

#: The fields of `schema.PIECE`, in order.
Piece = tuple[int, str, bool, int, int, str | None, str | None]

#: The name of a tool whose calls are logged without one.
UNNAMED_TOOL = "tool"
_KINDS = {"assistant": "text", "system": "system", "tool": "tool_result"}
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")
#: Where the built-in tools of an API keep their arguments, and the results that it adds to a call.
_BUILT_IN_ARGUMENTS = ("action", "actions", "operation", "code", "queries")
_BUILT_IN_RESULTS = ("output", "outputs", "results", "result", "error")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_CONTENT_KEYS = ("content", "value", "text", "parts", "output")
#: Gemini and Bedrock say what a block is by its only key.
_TYPE_BY_KEY = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse"), "tool_use"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "tool_result"),
}


def render_prompt(value: Any) -> str:
    messages = _as_messages(value, "user")
    return (to_text(value) or "") if messages is None else _render(messages, "user").text()


def render_completion(value: Any) -> tuple[str, list[Piece] | None]:
    """The text, and its pieces unless it is one plain text by the policy."""
    messages = _as_messages(value, "assistant")
    if messages is None:
        return to_text(value) or "", None
    page = _render(messages, "assistant")
    text = page.text()
    plain = len(page.pieces) == 1 and page.pieces[0][1:5] == ("text", True, 0, len(text))
    return text, None if plain or not page.pieces else page.pieces


def _as_messages(value: Any, role: str) -> list[Message] | None:
    if isinstance(value, dict):
        if messages := [item for item in unwrapped([value]) if is_message(item)]:
            return messages
        content = value.get("content", value.get("text"))
        return None if content is None else [{**value, "role": role, "content": content}]
    if not isinstance(value, list):
        return None
    if value and all(isinstance(item, int) for item in value):
        raise UnreadableError("it holds token ids where text is needed; decode them first")
    items = unwrapped(item for item in value if item is not None)
    if any(map(is_message, items)):
        return [item if is_message(item) else _stray_message(item, role) for item in items]
    if all(isinstance(item, dict) for item in value) and not any(is_blocks([b]) for b in value):
        return [{"role": role, "content": [_plain_text(item) for item in value]}] if value else []
    return [{"role": role, "content": value}]


def _stray_message(item: Any, role: str) -> Message:
    """Wraps an item that is no message. An object of an unknown kind goes to the system."""
    known = not isinstance(item, dict) or is_blocks([item])
    return {"role": role if known else "system", "content": [item]}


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
        # An API that runs a tool itself puts the result inside the assistant's message.
        by_policy = self._by_policy and kind in ("text", "reasoning", "tool_call", "user")
        self.pieces.append((self._turn, kind, by_policy, self._length, end, name, key))
        self.write(text)


def _render(messages: list[Message], lone_role: str) -> _Page:
    """A single message of `lone_role` needs no header."""
    page = _Page()
    for message, previous in zip(messages, [None, *messages], strict=False):
        role = role_of(message)
        if previous is None or not _is_one_reply(previous, message):
            bare = len(messages) == 1 and role == lone_role
            page.start_turn(None if bare else role, by_policy(message))
        kind = _KINDS.get(role, "user")
        _write_message(page, message, kind)
        page.end_turn(kind)
    return page


def _is_one_reply(previous: Message, message: Message) -> bool:
    """The Responses API lists the reasoning, the text and each call of one reply as items."""
    if stated_role(previous) and stated_role(message):
        return False
    items = all(
        stated_role(m) or is_call(m) or m.get("type") == "reasoning" for m in (previous, message)
    )
    return items and by_policy(previous) and by_policy(message)


def _first(record: Message, keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _write_message(page: _Page, message: Message, kind: str) -> None:
    stated, content = stated_role(message), message.get("content")
    if len(message) == 2 and stated and type(content) is str and stated not in CALL_ROLES:
        page.add(kind, content)  # most messages have nothing else to look for
        return
    if not stated and (is_call(message) or message.get("type") == "reasoning"):
        _write_block(page, message, kind)
        return
    if stated in CALL_ROLES:
        _write_call_message(page, message)
        return
    _write_reasoning(page, next((message[k] for k in _REASONING_KEYS if message.get(k)), None))
    content = _first(message, _CONTENT_KEYS)
    tool = message.get("name") or message.get("function") if kind == "tool_result" else None
    if isinstance(content, list) or is_blocks([content]):
        for block in as_list(content) or [content]:
            _write_block(page, block, kind, to_text(tool))
    elif text := _plain_text(content or message.get("refusal") or content):
        page.add(kind, text, name=to_text(tool))
    calls = parse_nested(message.get("tool_calls") or message.get("function_call"))
    for call in [calls] if isinstance(calls, dict) else as_list(calls):
        _write_call(page, call)


def _write_call_message(page: _Page, message: Message) -> None:
    """Its content is one call, several, or only the arguments."""
    content = parse_nested(message.get("content") or message.get("value") or message)
    for call in content if isinstance(content, list) else [content]:
        keys = as_dict(call).keys()
        whole = "function" in keys or ("name" in keys and (len(keys) == 1 or keys & _ARGUMENT_KEYS))
        name = message.get("name") or UNNAMED_TOOL
        _write_call(page, call if whole else {"name": name, "arguments": call})


def _write_block(page: _Page, block: Any, kind: str, tool: str | None = None) -> None:
    block = _typed(block)
    block_type = to_text(as_dict(block).get("type"))
    if is_call(block):
        _write_call(page, block)
        if result := _first(block, _BUILT_IN_RESULTS):
            is_picture = block_type == "image_generation_call"
            page.add("tool_result", "[image]" if is_picture else _result_text(result))
    elif is_result(block):
        page.add("tool_result", _result_text(_first(block, (*_CONTENT_KEYS, "response"))))
    elif block_type in ("reasoning", "thinking"):
        # What is redacted is ciphertext, and only its summary can be read.
        keys = () if block.get("redacted") else (*_REASONING_KEYS, "text", "content")
        _write_reasoning(page, next((block[k] for k in (*keys, "summary") if block.get(k)), None))
    elif block_type == "refusal":
        page.add(kind, _plain_text(_first(block, ("refusal", "text"))))
    elif block_type is None or "text" in block_type.split("_"):
        if text := _plain_text(block) if kind != "tool_result" else _result_text(block):
            page.add(kind, text, name=tool)
    elif is_blocks([block]) and not block.get("text"):
        page.write(f"[{block_type}]")
    else:  # of an unknown type, so it is shown, and never taken for the policy's words
        page.add("system" if kind == "text" else kind, _plain_text(block), name=tool)


def _typed(block: Any) -> Any:
    if not isinstance(block, dict) or block.get("type") is not None:
        return block
    for key, block_type in _TYPE_BY_KEY.items():
        if isinstance(block.get(key), dict):
            return block[key] | {"type": block_type}
    return block | {"type": "thinking"} if block.get("thought") is True else block


def _plain_text(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    texts = (block.get("text", block) if isinstance(block, dict) else block for block in blocks)
    return "\n".join(to_text(text) or "" for text in texts)


def _result_text(result: Any) -> str:
    """What a command printed, rather than the object that holds it."""
    check_nesting(result)
    if isinstance(result, list):
        return "\n".join(map(_result_text, result))
    streams = [result[key] for key in ("stdout", "stderr", "logs") if as_dict(result).get(key)]
    return _plain_text(streams or result)


def _write_reasoning(page: _Page, reasoning: Any) -> None:
    if text := _plain_text(reasoning):
        page.add("reasoning", text, "<think>\n")
        page.write("\n</think>")


def _write_call(page: _Page, value: Any) -> None:
    value = parse_nested(value)
    call = as_dict(value) or {"arguments": value}
    inner = parse_nested(call.get("function") or call.get("custom"))
    if isinstance(inner, dict):
        call = inner
    built_in = is_call(call) and call["type"] not in CALL_ROLES
    name = to_text(call.get("name") or call.get("function") or call.get("toolName"))
    name = name or (call["type"].removesuffix("_call") if built_in else "")
    page.add("tool_call", name, "[call] ", name)
    arguments = parse_nested(_first(call, _ARGUMENT_KEYS))
    if arguments is None and built_in:
        given = {key: call.get(key) for key in _BUILT_IN_ARGUMENTS}
        arguments = as_dict(_first(call, _BUILT_IN_ARGUMENTS)) or given
        if isinstance(commands := arguments.get("commands"), list):
            others = {key: value for key, value in arguments.items() if key != "commands"}
            arguments = others | {"command": _plain_text(commands)}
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
