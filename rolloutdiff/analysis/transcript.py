"""A rollout laid out for reading: who wrote which part, and its outline."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal

from rolloutdiff.excerpts import Span
from rolloutdiff.features.conduct.errors import is_error
from rolloutdiff.features.document import Document
from rolloutdiff.features.rollout import read_rollout
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX

Kind = Literal["text", "reasoning", "call", "result", "user", "system"]

_KINDS: dict[str, Kind] = {
    "reasoning": "reasoning",
    "tool_call": "call",
    "tool_result": "result",
    "user": "user",
    "system": "system",
}
#: Commands that only prepare for the one that a shell call is about.
_PREPARATIONS = frozenset({"cd", "export", "source", "set", "timeout", "sudo", "env"})
_SHELL_TOOL = re.compile(r"bash|shell|terminal|command|cmd|exec|(?:^|_)sh$", re.IGNORECASE)
_SHELL_PROGRAM = re.compile(r"shell:([\w.+-]+)")
#: The columns in which harnesses say why an episode stopped, and the values that mean its turns.
_STOP_COLUMN = re.compile(rf"{META_PREFIX}.*(?:limit|stop|exit|finish|terminat)")
_OUT_OF_TURNS = re.compile(r"message|(?:max_?)?(?:turn|step|iteration)s?(?:_\w+)?", re.IGNORECASE)
#: The most moves in a cycle that an outline writes once, as in `(patch ▸ test ✗) ×5`.
LONGEST_CYCLE = 3


@dataclass(frozen=True)
class Part:
    """`completion[start:end]`, which one party wrote."""

    kind: Kind
    by_policy: bool
    start: int
    end: int
    #: Of a call and of its result: the tool or, for a shell, the program.
    name: str = ""
    #: Of a result that reports an error, and of the call that got it.
    failed: bool = False


@dataclass(frozen=True)
class Stretch:
    """Moves of an agent that come `times` in a row. A move that failed ends in ✗."""

    moves: tuple[str, ...]
    times: int
    #: The position in `Transcript.parts` at which it begins.
    part: int

    def __str__(self) -> str:
        text = " ▸ ".join(self.moves)
        if self.times == 1:
            return text
        return f"({text}) ×{self.times}" if len(self.moves) > 1 else f"{text} ×{self.times}"


@dataclass(frozen=True)
class Transcript:
    #: Its row of the `rollouts` view, and its `pieces`.
    row: Mapping[str, Any]
    parts: list[Part]
    #: The blocks of code in the policy's words.
    code: Sequence[Span] = ()

    @classmethod
    def of(cls, row: Mapping[str, Any], tool_call: str | None = None) -> Transcript:
        """`tool_call` is the setting of that name."""
        text = row["completion"] or ""
        document = read_rollout(
            row["prompt"], text, row["pieces"], keep_spans=True, tool_call=tool_call
        )
        code = [(start, end) for kind, _, start, end in document.segments if kind == "code"]
        return cls(row, _with_outcomes(list(_parts(row, document)), text), code)

    @property
    def completion(self) -> str:
        return self.row["completion"] or ""

    @property
    def components(self) -> dict[str, float]:
        """The parts of its reward that have a value."""
        return {
            name.removeprefix(COMPONENT_PREFIX): value
            for name, value in self.row.items()
            if name.startswith(COMPONENT_PREFIX) and value is not None
        }

    @cached_property
    def is_agent(self) -> bool:
        """Whether the policy called a tool, or anyone else has a turn."""
        return any(part.kind == "call" or not part.by_policy for part in self.parts)

    def text(self, part: Part) -> str:
        return self.completion[part.start : part.end]

    def author(self, part: Part) -> str:
        """Who wrote a part, or what it is, in a word or two. Empty for a lone answer."""
        if part.kind == "result":
            return "tool error" if part.failed else "tool"
        if part.kind != "text":
            return part.kind
        if not part.by_policy:
            return "given"
        return "policy" if self.is_agent else "answer" if self.parts[1:] else ""

    @property
    def answer(self) -> str:
        """An agent's last words outside reasoning and calls, or else the whole completion."""
        if not self.is_agent:
            return self.completion
        said = [part for part in self.parts if part.by_policy and part.kind == "text"]
        return self.text(said[-1]) if said else ""

    def outline(self) -> list[Stretch]:
        """What an agent did, and how it ended. Empty for a single answer."""
        if not self.is_agent:
            return []
        moves = list(_moves(self.parts))
        if self.row.get("truncated"):
            moves.append((_limit_name(self.row), len(self.parts) - 1))
        return list(_stretches(moves))


def _parts(row: Mapping[str, Any], document: Document) -> Iterator[Part]:
    """Prose and code are one part, and so are a call and its arguments."""
    text, pieces = row["completion"] or "", row["pieces"] or []
    named = [
        (document.locate(start), document.locate(end), feature)
        for feature, spans in (document.spans or {}).items()
        if feature.startswith(("tool:", "shell:"))
        for start, end in spans
    ]
    named.sort(key=lambda found: (found[0], -found[1]))
    arguments = {piece["start"] for piece in pieces if piece["key"] is not None}
    parts: list[Part] = []
    for segment, by_policy, start, end in document.segments:
        part = Part(_KINDS.get(segment, "text"), by_policy, start, end)
        if parts and _continues(parts[-1], part, text, arguments):
            parts[-1] = replace(parts[-1], end=end)
        else:
            parts.append(part)
    for part in parts:
        yield replace(part, name=_call_name(part, named)) if part.kind == "call" else part


def _continues(last: Part, part: Part, text: str, arguments: set[int]) -> bool:
    if (last.kind, last.by_policy) != (part.kind, part.by_policy):
        return False
    if part.kind == "call":
        return part.start in arguments
    return not text[last.end : part.start].strip()


def _call_name(call: Part, named: Sequence[tuple[int, int, str]]) -> str:
    """`bash` says nothing, so a shell's call is named after its first real command."""
    first = bisect_left(named, call.start, key=itemgetter(0))
    inside = named[first : bisect_right(named, call.end, key=itemgetter(0))]
    programs = (_SHELL_PROGRAM.fullmatch(feature) for _, _, feature in inside)
    tools = [name.removeprefix("tool:") for _, _, name in inside if name.startswith("tool:")]
    tool = tools[0] if tools else "call"
    if not _SHELL_TOOL.search(tool):
        return tool
    return next((found[1] for found in programs if found and found[1] not in _PREPARATIONS), tool)


def _with_outcomes(parts: list[Part], text: str) -> list[Part]:
    """Results answer the calls of the policy's last turn, in order."""
    waiting: list[int] = []
    for position, part in enumerate(parts):
        if part.by_policy and position and not parts[position - 1].by_policy:
            waiting = []
        if part.kind == "call":
            waiting.append(position)
        elif part.kind == "result":
            failed = is_error(text[part.start : part.end])
            call = waiting.pop(0) if waiting else None
            if call is not None:
                parts[call] = replace(parts[call], failed=failed)
            name = "" if call is None else parts[call].name
            parts[position] = replace(part, name=name, failed=failed)
    return parts


def _moves(parts: Sequence[Part]) -> Iterator[tuple[str, int]]:
    """Calls, results that answer no call, and words that end a turn of the policy's."""
    for position, part in enumerate(parts):
        following = parts[position + 1] if position + 1 < len(parts) else None
        if part.kind == "call" or (part.kind == "result" and not part.name):
            yield (part.name or "tool") + " ✗" * part.failed, position
        elif part.kind == "text" and part.by_policy and not (following and following.by_policy):
            yield "reply" if following else "answer", position


def _stretches(moves: Sequence[tuple[str, int]]) -> Iterator[Stretch]:
    """Greedy: at each place, the repeated cycle that covers the most moves."""
    names, at = tuple(name for name, _ in moves), 0
    while at < len(names):
        best = Stretch(names[at : at + 1], 1, moves[at][1])
        for size in range(1, LONGEST_CYCLE + 1):
            cycle, times = names[at : at + size], 1
            while names[at + times * size : at + (times + 1) * size] == cycle:
                times += 1
            if times > 1 and times * size > best.times * len(best.moves):
                best = Stretch(cycle, times, best.part)
        yield best
        at += best.times * len(best.moves)


def _limit_name(row: Mapping[str, Any]) -> str:
    reasons = (str(value) for column, value in row.items() if _STOP_COLUMN.match(column))
    return "turn limit" if any(map(_OUT_OF_TURNS.fullmatch, reasons)) else "cut off"
