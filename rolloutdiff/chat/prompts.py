"""What a prompt says and asks, apart from the chat template that it was rendered in."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from rolloutdiff.chat.marks import (
    SPECIAL_TOKEN,
    START_TOKENS,
    Turn,
    find_headers,
    header_of,
    turns_between,
)

_ROLES = "system|developer|user|human|assistant|model|tool"
#: A template without special tokens, or whose tokens were stripped, leaves such lines.
_WORD_HEADER = re.compile(
    rf"^(?:#+ *)?[\[<]?({_ROLES})[\]>]?(?::|[ \t\r]*$)|^#+ *(instruction|response):",
    re.IGNORECASE | re.MULTILINE,
)
#: What a template writes for the policy, to start its reasoning or to skip it. The tag comes
#: first in the pattern, which makes the search many times faster.
_PREFILLED = re.compile(r"<think>(?:(?<=[>\n\]].{7})|(?<=[:\]] .{7}))\s*+(?:</think>\s*+)?\Z")
_ANY_TOKEN = re.compile(rf"<[|｜][^|｜<>\n]{{1,40}}[|｜]>|{SPECIAL_TOKEN.pattern}")
#: Characters of template between a question and the header of its reply.
_LONGEST_GAP = 40


class Question(NamedTuple):
    #: Every turn but the system's, without role headers, special tokens or runs of spaces.
    text: str
    system: str


def _headers(prompt: str) -> list[Turn]:
    return [header_of(m) for m in find_headers(prompt) or _WORD_HEADER.finditer(prompt)]


def prompt_turns(prompt: str, prefilled: bool = False) -> list[tuple[str, str]]:
    """Each turn's role (`system`, `user`, `assistant` or `tool`) and its text as it was written.

    Only the template's headers, and its tokens around a turn, are left out. So is reasoning that
    it opened for the policy, unless `prefilled`.
    """
    prompt = prompt if prefilled else _PREFILLED.sub("", prompt)
    prompt = START_TOKENS.sub("", prompt, 1) if START_TOKENS.match(prompt) else prompt
    headers = _headers(prompt)
    # Some templates put the system prompt first, with no header of its own.
    opener = prompt[headers[0].start : headers[0].end].lower() if headers else ""
    first = "system" if opener.startswith(("<|user|>", "<｜user｜>")) else "user"
    return [
        (t.role, prompt[t.start : t.end].strip()) for t in turns_between(prompt, headers, first)
    ]


def read_question(prompt: str) -> Question:
    """What is asked, in a form that is the same under any chat template. It pairs prompts."""
    turns = prompt_turns(unicodedata.normalize("NFKC", prompt))
    text, system = (
        " ".join(said for role, said in turns if (role == "system") == wanted)
        for wanted in (False, True)
    )
    text, system = (" ".join(_ANY_TOKEN.sub(" ", each).split()) for each in (text, system))
    return Question(text, system) if text else Question(system, "")


def question(prompt: str | None) -> str:
    """The last thing that the policy was asked, as it was written. It is for showing."""
    turns = prompt_turns(prompt or "")
    asked = [text for role, text in turns if role == "user"] or [text for _, text in turns]
    return asked[-1] if asked else ""


def split_reply(text: str, asked: str = "") -> tuple[str, str] | None:
    """The prompt and the reply of a whole sequence, or None if it does not seem to hold a prompt.

    The reply follows the first assistant header; if what was `asked` is known, the first after
    that, or that itself.
    """
    if asked not in text:
        return None
    start, headers = text.index(asked), _headers(text)
    end = start + len(asked)
    header = next((h for h in headers if h.kind == "assistant" and h.start >= max(end, 1)), None)
    # A reply may quote what was asked, but it does not open with a template's header.
    is_asked = (
        any(h.kind == "user" and h.end <= start for h in headers[:2])
        and not _ANY_TOKEN.sub("", text[: headers[0].start]).strip()
    )
    if header and (not asked or is_asked or header.start - end <= _LONGEST_GAP):
        cut = header.end + text.startswith(("\n", " "), header.end)
        return text[:cut], text[cut:]
    opens = asked and not _ANY_TOKEN.sub("", text[:start]).strip()
    return (text[:end], text[end:]) if opens else None
