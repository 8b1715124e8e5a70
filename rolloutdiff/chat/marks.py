"""The tokens with which templates open and close turns, and the turns between them."""

from __future__ import annotations

import re
from typing import NamedTuple

#: The word in a header -> the kind of turn that it opens.
KINDS = {
    **dict.fromkeys(("assistant", "model", "response", "[/inst]"), "assistant"),
    **dict.fromkeys(("user", "human", "instruction", "[inst]"), "user"),
    **dict.fromkeys(("<</sys>>", "[/system_prompt]"), "user"),
    **dict.fromkeys(("system", "developer", "<<sys>>", "[system_prompt]"), "system"),
    **dict.fromkeys(("tool", "ipython", "function", "observation", "environment"), "tool_result"),
}
_ROLE = "(?i:" + "|".join(word for word in KINDS if word.isalpha()) + ")"
#: ChatML, Llama, Gemma and Harmony; then GLM, Phi and DeepSeek; then Mistral and Llama 2.
HEADER = re.compile(
    rf"<(?:\|(?:im_start|start_header_id|start)\|>|start_of_turn>) ?(?P<long>{_ROLE})\b"
    r"(?:<\|(?:end_header_id|im_sep|message)\|>)?(?:\r?\n){0,2}"
    rf"|<[|｜](?P<short>{_ROLE})[|｜]>\n?"
    r"|(?P<bracket>\[/?(?:INST|SYSTEM_PROMPT)\]|<</?SYS>>) ?"
)
_STOP = (
    r"</s>|<(?:eos|pad|end_of_turn)>"
    r"|<[|｜](?:endoftext|im_end|eo[tm]_id|end|return|[\w▁]*pad[\w▁]*"
    r"|end[_▁]of[_▁](?:text|sentence|turn))[|｜]>"
)
_STOP_TOKEN = re.compile(_STOP)
_LONGEST_TOKEN = 40
_BEGIN = "begin[_▁]of[_▁](?:text|sentence)|startoftext"
START_TOKENS = re.compile(rf"(?:\s*+(?:<s>|<bos>|<[|｜](?:{_BEGIN})[|｜]>))++")
#: Any token that a tokenizer keeps for itself.
SPECIAL_TOKEN = re.compile(
    rf"<[|｜](?:im_start|{_BEGIN}|(?:start|end)_header_id|reserved_\w+|fim_\w+|file_sep"
    r"|repo_name|[Uu]ser|[Aa]ssistant|system)[|｜]>"
    rf"|<(?:unk|bos|start_of_turn|unused\d+|extra_id_\d+)>|{_STOP}"
)
RESULT_TAGS = (
    "tool_(?:response|result|output)|function_results?|observation|information|interpreter"
)
RESULT_NEXT = re.compile(rf"\s*+<(?:{RESULT_TAGS})>")


class Turn(NamedTuple):
    #: `assistant`, `user`, `system` or `tool_result`.
    kind: str
    start: int
    end: int

    @property
    def role(self) -> str:
        return self.kind.removesuffix("_result")


def header_of(match: re.Match[str]) -> Turn:
    """The kind of turn that a header opens, and the header's own bounds."""
    return Turn(KINDS[match[match.lastindex or 0].lower()], *match.span())


def find_headers(text: str) -> list[re.Match[str]]:
    """A header in quotes is only spoken of."""
    return [m for m in HEADER.finditer(text) if not text.endswith(("`", "'", '"'), 0, m.start())]


def end_of_text(text: str, start: int, end: int) -> int:
    """Where a turn ends without the stop tokens and the padding that a trainer kept."""
    while (last := text.rfind("<", max(start, end - _LONGEST_TOKEN), end)) >= 0:
        token = _STOP_TOKEN.match(text, last, end)
        if token is None or text[token.end() : end].strip():
            break
        end = last
    return end


def without_stop(text: str) -> str:
    return text[: end_of_text(text, 0, len(text))].rstrip()


def turns_between(text: str, headers: list[Turn], kind: str) -> list[Turn]:
    """The turns of a text that starts inside one of `kind`. Empty ones are left out."""
    turns, start = [], 0
    for header in [*headers, Turn("", len(text), len(text))]:
        end = end_of_text(text, start, header.start)
        if text[start:end].strip():
            is_result = kind == "user" and RESULT_NEXT.match(text, start)
            turns.append(Turn("tool_result" if is_result else kind, start, end))
        kind, start = header.kind, header.end
    return turns


def policy_turn_starts(text: str) -> list[int]:
    """Where each turn by the assistant begins, after its header."""
    return [h.end for h in map(header_of, find_headers(text)) if h.kind == "assistant"]


def template_messages(text: str, first_kind: str) -> list[dict[str, str]]:
    """The turns of a text as chat messages."""
    turns = turns_between(text, list(map(header_of, find_headers(text))), first_kind)
    return [{"role": t.role, "content": text[t.start : t.end].rstrip()} for t in turns]


def between_turns(text: str) -> list[dict[str, str]]:
    """What came between two stretches by the policy. Without a header, it is a tool's output."""
    return [m for m in template_messages(text, "tool_result") if m["role"] != "assistant"]
