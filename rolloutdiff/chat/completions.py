"""The turns of a completion that a trainer logged as one text."""

from __future__ import annotations

import re

from rolloutdiff.chat.marks import (
    KINDS,
    RESULT_NEXT,
    RESULT_TAGS,
    Turn,
    end_of_text,
    find_headers,
    header_of,
    turns_between,
)

_ROLE_WORD = re.compile(r"(assistant|user|tool|ipython|system)(?:\n|\Z)")
#: Decoding without special tokens leaves a role word alone on its line, or glued to the last turn.
_BEFORE_ROLE_WORD = "\n>}"
_SENTENCE_ENDS = '.?!)]"。？！'
_ITEM_BEFORE = re.compile(r"(?::|\n\w++)\n++\Z")
_CALL_END = re.compile(r"</(?:tool_call|function_call|function|search|action|tool|code)>\s*+\Z")
_SIGN_OF_TURNS = re.compile(rf"<(?:\||start_of_turn|{RESULT_TAGS}|/tool|/function)")
_FENCE = re.compile(r"^[ \t]*+```", re.MULTILINE)


def split_turns(text: str, has_role_words: bool) -> list[Turn]:
    """The turns of a completion, without their headers and stop tokens.

    `has_role_words`: the prompt shows that this dump leaves role words in its text.
    """
    headers = []
    if "assistant" in text or ("<" in text and _SIGN_OF_TURNS.search(text)):
        headers = _token_headers(text) or _role_words(text, has_role_words)
    if not headers:
        return [Turn("assistant", 0, end_of_text(text, 0, len(text)))]
    return turns_between(text, headers, "assistant")


def _token_headers(text: str) -> list[Turn]:
    """A policy that fails to stop writes `<|user|>` or `[INST]` itself, and they are its own text.
    They open turns only beside a tool's."""
    found = find_headers(text)
    has_tool = any(header_of(match).kind == "tool_result" for match in found)
    return [header_of(match) for match in found if has_tool or match["long"]]


def _follows_call(text: str, position: int) -> bool:
    return bool(_CALL_END.search(text, max(0, position - 40), position))


def _role_words(text: str, has_role_words: bool) -> list[Turn]:
    """The role words that begin turns, as opposed to those that are lines of the text.

    A turn of someone else's must follow a tool call, hold a tool's result, or say something and be
    answered by `assistant`. Only a last one, in a conversation, may go unanswered.
    """
    headers: list[Turn] = []
    pending: list[Turn] = []
    inside = False
    counted = fences = last_end = 0
    for word in _ROLE_WORD.finditer(text):
        before = text[word.start() - 1 : word.start()]
        is_glued = before not in _BEFORE_ROLE_WORD
        if is_glued and not (has_role_words and before in _SENTENCE_ENDS):
            continue
        header = Turn(KINDS[word[1]], max(last_end, word.start() - (before == "\n")), word.end())
        last_end = header.end
        if not inside and not pending:
            fences += len(_FENCE.findall(text, counted, header.start))
            counted = header.start
        if header.kind == "assistant":
            if inside or (pending and _is_turn(text, pending[0], header, has_role_words)):
                headers += [*pending, header]
                counted, fences = header.end, 0
            pending, inside = [], False
        elif _follows_call(text, header.start) or RESULT_NEXT.match(text, header.end):
            headers.append(header)
            pending, inside = [], True
        elif not inside and not pending and fences % 2 == 0:
            pending = [header]
    return headers + (pending if headers and has_role_words else [])


def _is_turn(text: str, first: Turn, answer: Turn, has_role_words: bool) -> bool:
    """Do two role words hold a message, or are they items of a list or an announced example?"""
    said = text[first.end : answer.start]
    if set(said.split()) <= KINDS.keys():
        return False
    signs_of_list = (
        said.replace("\n", "").isalpha(),
        bool(_ITEM_BEFORE.search(text, max(0, first.start - 40), first.start + 1)),
    )
    return not (all(signs_of_list) if has_role_words else any(signs_of_list))
