"""What a prompt asks for and allows. Each fact is worked out once, and only if it is needed."""

from __future__ import annotations

import re
from functools import cached_property

_TAG = re.compile(r"</?([A-Za-z][\w-]{0,30})>")
_OPEN_AT_END = re.compile(r"(?:\A|[\n>:]|[Aa]ssistant) ?<([A-Za-z][\w-]{0,30})>\s*\Z")
_TOOLS = re.compile(
    r"<tools>|<tool_call>|<function[=s]|\nAction Input:|\"parameters\": ?\{"
    r"|\b(?:[Uu]se|[Cc]all|access to|following|provided|[Aa]vailable)(?: [\w`]++){0,4}? tools?\b"
    r"(?<! any tools)(?<! no tools)"
)
_ONE_CHOICE = re.compile(
    r"\b(?:pick|choose|select|which|exactly|only) one\b|\bone of\b|\bmultiple.choice"
    r"|^\W?A[.):] .*\n+\W?B[.):] |\(A\).*\(B\)",
    re.IGNORECASE | re.MULTILINE,
)
_MANY_CHOICES = re.compile(r"all that apply|one or more|select all|choose all", re.IGNORECASE)
_DIALOGUE = re.compile(
    r"\b(?:write|create|generate|continue|simulate|compose|draft)\b[^.\n]{0,60}"
    r"\b(?:dialog|conversation|transcript|script|chat|interview)",
    re.IGNORECASE,
)
_REWORKING = re.compile(
    r"\b(?:fix|correct (?:the|any|this|all)|rewrite|edit|proofread|revise|repeat|copy|extract|quote"
    r"|punctuat|reformat|redact|transcribe|continue|complete (?:the|this))",
    re.IGNORECASE,
)
#: The label of a question's second part.
SECOND_PART = re.compile(r"\((?:b|ii|2)\) |^(?:b|ii)[.)] |[Pp]art (?:[bB2]|II)\b", re.MULTILINE)
_LAST_LABEL = re.compile(r"\n([A-Z][A-Za-z]{0,11}):\s*(?:<\w+>\s*)?\Z")
_ASKER_LABEL = re.compile(r"^(Q|Question|Problem|Instruction|Input):", re.MULTILINE)


class Prompt:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def tags(self) -> frozenset[str]:
        """The names of the tags that it shows."""
        return frozenset(_TAG.findall(self.text))

    @cached_property
    def open_tag(self) -> str | None:
        """The tag that it opens at its very end, for the completion to go on in."""
        tag = _OPEN_AT_END.search(self.text, max(0, len(self.text) - 60))
        return tag[1] if tag else None

    @cached_property
    def offers_tools(self) -> bool:
        text = self.text
        might = "tool" in text or "<function" in text or "Action I" in text or 'ters"' in text
        return might and bool(_TOOLS.search(text))

    @cached_property
    def wants_one_choice(self) -> bool:
        return bool(_ONE_CHOICE.search(self.text)) and not _MANY_CHOICES.search(self.text)

    @cached_property
    def wants_dialogue(self) -> bool:
        return bool(_DIALOGUE.search(self.text))

    @cached_property
    def wants_its_text(self) -> bool:
        """Does it set a task whose right answer is mostly its own words?"""
        return bool(_REWORKING.search(self.text))

    @cached_property
    def asker_labels(self) -> tuple[str, ...]:
        """What begins the asker's turns: `Question:`, where a prompt has it and ends `Answer:`."""
        ends_in_label = _LAST_LABEL.search(self.text, max(0, len(self.text) - 40))
        own = _ASKER_LABEL.findall(self.text) if ends_in_label else []
        return tuple(f"{label}:" for label in dict.fromkeys(["User", "Human", "USER", *own]))
