"""Conversations that a chat template has made into one text."""

from __future__ import annotations

import re

from rolloutdiff.readers.messages import Message

_ROLE = r"(assistant|model|user|system|tool|ipython|observation)"
#: The headers of ChatML, Llama and Gemma; of GLM, Phi and DeepSeek; and Mistral's two marks.
_HEADER = re.compile(
    rf"<(?:\|im_start\|>|\|start_header_id\|>|start_of_turn>){_ROLE}\b"
    r"(?:<\|end_header_id\|>|<\|im_sep\|>)?\n{0,2}"
    rf"|<[|｜]{_ROLE}[|｜]>\n?"
    r"|\[(/?INST)\] ?",
    re.IGNORECASE,
)
_ROLE_OF = {"model": "assistant", "/inst": "assistant", "inst": "user"}
_END_OF_TURN = re.compile(
    r"(?:<\|(?:im_end|eot_id|eom_id|end|endoftext)\|>|<end_of_turn>|</s>|<｜end▁of▁sentence｜>)\Z"
)
_TOOL_TAG = re.compile(r"\s*<tool_(?:response|result|output)>")


def _role(header: re.Match[str]) -> str:
    word = header[header.lastindex or 0].lower()
    return _ROLE_OF.get(word, word)


def policy_turn_starts(text: str) -> list[int]:
    """Where each turn by the assistant begins, after its header."""
    return [header.end() for header in _HEADER.finditer(text) if _role(header) == "assistant"]


def without_end_of_turn(text: str) -> str:
    text = text.rstrip()
    mark = _END_OF_TURN.search(text, max(0, len(text) - 30))
    return text[: mark.start()].rstrip() if mark else text


def template_messages(text: str, first_role: str) -> list[Message]:
    """The turns of a text that starts inside one by `first_role`. Empty turns are left out."""
    headers = list(_HEADER.finditer(text))
    roles = [first_role, *map(_role, headers)]
    starts = [0, *(header.end() for header in headers)]
    stops = [*(header.start() for header in headers), len(text)]
    turns = (without_end_of_turn(text[a:b]) for a, b in zip(starts, stops, strict=True))
    return [
        {"role": "tool" if role == "user" and _TOOL_TAG.match(said) else role, "content": said}
        for role, said in zip(roles, turns, strict=True)
        if said.strip()
    ]


def between_turns(text: str) -> list[Message]:
    """What came between two stretches by the policy. Without a header, it is a tool's output."""
    return [m for m in template_messages(text, "tool") if m["role"] != "assistant"]
