"""What a prompt asks, apart from the chat template that it was rendered in."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

_ROLES = "system|developer|user|human|assistant|model|tool"
_HEADER = re.compile(
    "|".join(
        (
            rf"(?:<\|im_start\|>|<start_of_turn>|<\|start\|>|<\|start_header_id\|>)\s*({_ROLES})\b",
            rf"<\|({_ROLES})\|>",
            rf"^(?:#+ *)?[\[<]?({_ROLES})[\]>]?(?::|[ \t]*$)",
            r"^#+ *(instruction|response):",
            r"(\[/?INST\]|<</?SYS>>|\[/?SYSTEM_PROMPT\])",
        )
    ),
    re.IGNORECASE | re.MULTILINE,
)
_SYSTEM = {"system", "developer", "<<sys>>", "[system_prompt]"}
_SPECIAL = re.compile(r"<\|[^|<>\n]{1,40}\|>|</?s>|<(?:bos|eos|pad|end_of_turn)>|</?think>")
#: Words, numbers and operators. Sentence punctuation is left out, but `2-3` is not `2+3`.
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+|[-+*/^=<>%]")


class Question(NamedTuple):
    #: Every turn but the system's, without role headers, special tokens or runs of spaces.
    text: str
    system: str


def read_question(prompt: str) -> Question:
    prompt = unicodedata.normalize("NFKC", prompt).replace("\r\n", "\n")
    turns: dict[bool, list[str]] = {False: [], True: []}
    headers = list(_HEADER.finditer(prompt))
    # Some templates put the system prompt first, with no header of its own.
    start, is_system = 0, bool(headers) and headers[0][0].lower() == "<|user|>"
    for header in headers:
        turns[is_system].append(prompt[start : header.start()])
        start, is_system = header.end(), header[header.lastindex or 0].lower() in _SYSTEM
    turns[is_system].append(prompt[start:])
    text, system = (
        " ".join(_SPECIAL.sub(" ", " ".join(parts)).split()) for parts in turns.values()
    )
    return Question(text, system) if text else Question(system, "")


def question_words(prompt: str) -> tuple[str, ...]:
    """A looser form still, without letter case or punctuation."""
    return tuple(_TOKEN.findall(read_question(prompt).text.casefold()))
