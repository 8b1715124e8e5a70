"""One prompt, early and late: what to call the pair, and which of its turns to show."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from rolloutdiff.numbers import number

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Example, Response, Turn

_SPEAKERS = {"reasoning": "reasoning", "call": "call", "result": "tool", "user": "user"}


def heading(example: Example, sides: bool = False) -> str:
    when = "on both sides" if sides else "early and late"
    return f"{'One prompt' if example.same_prompt else 'Two similar prompts'}, {when}"


def response_facts(response: Response, side: str | None = None) -> list[str]:
    """`step 2`, `reward 2.0`. A side's name stands before the step."""
    step = None if response.step is None else f"step {response.step}"
    reward = None if response.reward is None else f"reward {number(response.reward)}"
    return [fact for fact in (side, step, reward) if fact]


def shared_turns(example: Example) -> int:
    """How many first turns are the same in both responses, and so need be shown only once."""
    if not example.same_prompt:
        return 0
    pairs = zip(example.early.turns[:-1], example.late.turns[:-1], strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0].text == pair[1].text, pairs))


def key_turns(turns: Sequence[Turn], most: int) -> list[Turn | None]:
    """At most `most` turns, in order. None stands for those left out.

    The marked turns and the last one are kept first, each with the one that it answers.
    """
    turns = [turn for turn in turns if turn.text.strip()]
    marked = [at for at, turn in enumerate(turns) if turn.marks]
    wanted = [*marked[:2], len(turns) - 1]
    order = [near for at in wanted for near in (at, at - 1)] + list(range(len(turns)))[::-1]
    kept = [at for at in dict.fromkeys(order) if at >= 0][:most]
    shown = [turn if at in kept else None for at, turn in enumerate(turns)]
    return [turn for at, turn in enumerate(shown) if turn or not at or shown[at - 1]]


def speaker(turn: Turn) -> str:
    """Who wrote a turn, in a word."""
    if turn.kind == "result" and turn.by_policy:
        return "policy"
    return _SPEAKERS.get(turn.kind, "policy" if turn.by_policy else "given")
