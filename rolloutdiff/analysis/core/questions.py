"""What a prompt asks, apart from the chat template that it was rendered in."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from os.path import commonprefix
from typing import NamedTuple

_ROLES = "system|developer|user|human|assistant|model|tool"
_HEADER = re.compile(
    "|".join(
        (
            rf"(?:<\|im_start\|>|<start_of_turn>|<\|start\|>|<\|start_header_id\|>)\s*({_ROLES})\b",
            rf"<[|｜]({_ROLES})[|｜]>",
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
_SPECIAL = re.compile(r"<[|｜][^|｜<>\n]{1,40}[|｜]>|</?s>|<(?:bos|eos|pad|end_of_turn)>|</?think>")
#: The prompts of a run from which the wording of their template is learned.
SAMPLED_PROMPTS = 24
#: A start or an end that prompts share is a template only if it has this many characters.
SHORTEST_TEMPLATE = 60


class Question(NamedTuple):
    #: Every turn but the system's, without role headers, special tokens or runs of spaces.
    text: str
    system: str


def prompt_turns(prompt: str) -> list[tuple[str, str]]:
    """Each turn's role and its text, without special tokens. Empty turns are left out.

    The role is `system`, `assistant`, `tool` or, for anything else, `user`.
    """
    headers = list(_HEADER.finditer(prompt))
    # Some templates put the system prompt first, with no header of its own.
    role = "system" if headers and headers[0][0].lower() in ("<|user|>", "<｜user｜>") else "user"
    turns, start = [], 0
    for header in headers:
        turns.append((role, prompt[start : header.start()]))
        start, role = header.end(), _ROLE_OF.get(header[header.lastindex or 0].lower(), "user")
    turns.append((role, prompt[start:]))
    return [(role, said) for role, text in turns if (said := _SPECIAL.sub(" ", text).strip())]


def read_question(prompt: str) -> Question:
    turns = prompt_turns(unicodedata.normalize("NFKC", prompt).replace("\r\n", "\n"))
    text, system = (
        " ".join(" ".join(said for role, said in turns if (role == "system") == wanted).split())
        for wanted in (False, True)
    )
    return Question(text, system) if text else Question(system, "")


def question(prompt: str | None) -> str:
    """The last thing that the policy was asked, without the chat template or system prompt."""
    turns = prompt_turns(prompt or "")
    asked = [text for role, text in turns if role == "user"] or [text for _, text in turns]
    return asked[-1] if asked else ""


class Questions:
    """Tells a prompt's question from the wording that it shares with others of its run."""

    def __init__(self, prompts: Iterable[str | None] = ()) -> None:
        self._sample = set(map(question, prompts))

    def __call__(self, prompt: str | None) -> str:
        """The question. An ellipsis stands for a long start or end that two others have too."""
        text = question(prompt)
        others = self._sample - {text}
        start = _shared_start(text, others)
        end = len(text) - _shared_start(text[::-1], [other[::-1] for other in others])
        own = text[start:end].strip()
        return "… " * (start > 0) + own + " …" * (end < len(text)) if own else text


def _shared_start(text: str, others: Iterable[str]) -> int:
    """In whole lines if the template has several, or else in whole words."""
    alike = (other for other in others if other.startswith(text[:SHORTEST_TEMPLATE]))
    lengths = sorted(len(commonprefix([text, other])) for other in alike)  # noqa: RUF071
    shared = text[: lengths[-2]] if len(lengths) > 1 else ""
    ends = (shared.rfind(separator) + 1 for separator in "\n ")
    return next((end for end in ends if end >= SHORTEST_TEMPLATE), 0)
