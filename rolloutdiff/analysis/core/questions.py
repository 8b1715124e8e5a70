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
_ROLE_OF = {
    **dict.fromkeys(("system", "developer", "<<sys>>", "[system_prompt]"), "system"),
    **dict.fromkeys(("assistant", "model", "response", "[/inst]"), "assistant"),
    "tool": "tool",
}
_SPECIAL = re.compile(r"<\|[^|<>\n]{1,40}\|>|</?s>|<(?:bos|eos|pad|end_of_turn)>|</?think>")
#: Words, numbers and operators. Sentence punctuation is left out, but `2-3` is not `2+3`.
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+|[-+*/^=<>%]")


class Question(NamedTuple):
    #: Every turn but the system's, without role headers, special tokens or runs of spaces.
    text: str
    system: str


def prompt_turns(prompt: str) -> list[tuple[str, str]]:
    """Each turn's role and its text, without special tokens.

    The role is `system`, `assistant`, `tool` or, for anything else, `user`.
    """
    headers = list(_HEADER.finditer(prompt))
    # Some templates put the system prompt first, with no header of its own.
    role = "system" if headers and headers[0][0].lower() == "<|user|>" else "user"
    turns, start = [], 0
    for header in headers:
        turns.append((role, prompt[start : header.start()]))
        start, role = header.end(), _ROLE_OF.get(header[header.lastindex or 0].lower(), "user")
    turns.append((role, prompt[start:]))
    return [(role, _SPECIAL.sub(" ", text)) for role, text in turns]


def read_question(prompt: str) -> Question:
    turns = prompt_turns(unicodedata.normalize("NFKC", prompt).replace("\r\n", "\n"))
    text, system = (
        " ".join(" ".join(said for role, said in turns if (role == "system") == wanted).split())
        for wanted in (False, True)
    )
    return Question(text, system) if text else Question(system, "")


def question_words(prompt: str) -> tuple[str, ...]:
    """A looser form still, without letter case or punctuation."""
    return tuple(_TOKEN.findall(read_question(prompt).text.casefold()))
