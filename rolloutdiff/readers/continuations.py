"""Rollouts that were logged a row a turn: each row's prompt holds the turns before it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from rolloutdiff.chat import between_turns, template_messages, without_stop
from rolloutdiff.readers.messages import is_conversation, is_message, role_of
from rolloutdiff.readers.rendering import render_completion
from rolloutdiff.readers.values import as_dict

#: A template may open the reasoning for the policy, and leave it out of the history later.
_OPENED_REASONING = re.compile(r"<think>\s*(</think>\s*)?\Z")
_SEPARATOR = "\0"


class Turn(NamedTuple):
    """A row's prompt and completion as logged: texts, or messages."""

    #: Only rows with equal scopes, such as their step and group, can continue each other.
    scope: Hashable
    prompt: Any
    completion: Any


def find_chains(turns: Sequence[Turn]) -> list[list[int]]:
    """The positions of the rows of each rollout that has several, first turn first."""
    scopes: defaultdict[Hashable, defaultdict[str, list[int]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for position, turn in enumerate(turns):
        if stem := _stem(turn.prompt):
            scopes[turn.scope][stem].append(position)
    following: dict[int, int] = {}
    sayings = cache(lambda n: [_unspaced(said) for said in _recalled_forms(turns[n].completion)])
    for rows in scopes.values():
        # In sorted order, the prompts that begin a prompt are those still on the stack.
        stack: list[str] = []
        for stem in sorted(rows):
            while stack and not stem.startswith(stack[-1]):
                stack.pop()
            if stack:
                later, added = turns[rows[stem][0]], _unspaced(stem[len(stack[-1]) :])
                continued = (
                    n
                    for n in rows[stack[-1]]
                    if n not in following and any(said in added for said in sayings(n))
                    if _gap(turns[n], later) is not None
                )
                following.update(zip(continued, rows[stem], strict=False))
            stack.append(stem)
    chains = [[first] for first in sorted(following.keys() - following.values())]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    return chains


def join_turns(chain: Sequence[Turn]) -> list[Any]:
    """The messages that follow the first prompt."""
    messages = _replies(chain[0])
    for earlier, later in pairwise(chain):
        messages += [*(_gap(earlier, later) or []), *_replies(later)]
    return messages


def _replies(turn: Turn) -> list[Any]:
    said = turn.completion
    if is_conversation(said):
        return list(said)
    return [said if is_message(said) else {"role": "assistant", "content": said}]


def _stem(prompt: Any) -> str:
    """A prompt as a text with which every later prompt of its rollout begins."""
    if isinstance(prompt, str):
        if "think>" not in prompt[-30:]:
            return prompt
        opened = _OPENED_REASONING.search(prompt, max(0, len(prompt) - 30))
        return prompt[: opened.start()] if opened else prompt
    if not is_conversation(prompt):
        return ""
    return "".join(_content(as_dict(message).get("content")) + _SEPARATOR for message in prompt)


def _content(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    return "\n".join(str(as_dict(block).get("text", block)) for block in blocks)


def _answer(text: str) -> str:
    return without_stop(text.rpartition("</think>")[2]).lstrip()


def _unspaced(text: str) -> str:
    return "".join(text.split())


def _recalled_forms(completion: Any) -> tuple[str, ...]:
    """A reply as a later prompt may recall it: whole, or without its reasoning."""
    if not isinstance(completion, str):
        return ("",)  # messages are compared one by one
    return without_stop(completion).lstrip(), _answer(completion)


def _gap(earlier: Turn, later: Turn) -> list[Any] | None:
    """What others said between two turns; None if the later does not continue the earlier."""
    if isinstance(earlier.prompt, list) and isinstance(later.prompt, list):
        replies = _replies(earlier)
        rest = later.prompt[len(earlier.prompt) :]
        if not rest or role_of(as_dict(rest[0])) != "assistant":
            return None
        said, recalled = (render_completion(m)[0] for m in (replies, rest[: len(replies)]))
        return rest[len(replies) :] if _answer(said) == _answer(recalled) else None
    if not (isinstance(earlier.prompt, str) and isinstance(later.prompt, str)):
        return None
    history = _stem(later.prompt)[len(_stem(earlier.prompt)) :].lstrip()
    # A template writes the history anew, and may space a call's JSON otherwise.
    first, *others = template_messages(history, "assistant") or [{}]
    for said in _recalled_forms(earlier.completion):
        if said and others and _unspaced(_answer(first["content"])) == _unspaced(said):
            return others
        for recalled in (history, history.partition("</think>")[2].lstrip()):
            after = recalled[len(said) :]
            # `Q: 1` answered with `2` is not continued by the prompt `Q: 123`.
            if said and recalled.startswith(said) and after.strip() and not after[0].isalnum():
                return between_turns(after)
    return None
