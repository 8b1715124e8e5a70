"""Which columns of a home-made log hold the prompt and the completion.

A name is evidence, and so are the values: siblings share their prompt and their gold answer, a
prompt is logged before its completion, and an extracted answer is a piece of the completion.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from rolloutdiff.chat import split_reply
from rolloutdiff.readers.columns import is_answer
from rolloutdiff.readers.leaves import Leaf
from rolloutdiff.readers.lookalikes import (
    MODEL_WORDS,
    OTHER_WORDS,
    OUTPUT_WORDS,
    PROMPT_WORDS,
    singulars,
)
from rolloutdiff.readers.messages import split_conversation

#: Names that hold the completion unless something better is there.
_PLAIN_TEXT = ("text", "content", "message", "sample", "samples", "rollouts", "model_answer")
#: Names of the gold answer, which some logs give to the policy's.
_EITHERS = ("answer", "answers", "solution", "final_answer", "predicted_answer")
#: What holds in this share of the first rows is taken to hold in the log.
_MOSTLY = 0.8
#: Beside a text this many times as long, a few words are a label.
_LABEL_RATIO, _LABEL_CHARACTERS = 4, 20


class Evidence(IntEnum):
    """How strongly a column's name speaks for its being the completion."""

    NONE = 0
    ANSWER = 1
    REASONING = 2
    PROSE = 3
    WORD = 4
    TURNS = 5
    NESTED = 6
    USUAL = 7
    CONVERSATION = 8
    GIVEN = 9


@dataclass
class Texts:
    #: `completion` or `messages`, and perhaps `prompt` and `reasoning`.
    chosen: dict[str, Leaf] = field(default_factory=dict)
    evidence: Evidence = Evidence.NONE
    #: Whether a name or a conversation says where the prompt is.
    has_prompt: bool = False
    #: The columns that are as likely to be the completion, if there is a doubt.
    rivals: list[Leaf] = field(default_factory=list)


def choose_texts(leaves: list[Leaf], given: Mapping[str, Leaf]) -> Texts:
    """`given` has the columns that the user mapped."""
    free = [leaf for leaf in leaves if not any(leaf.lies_in(g.name) for g in given.values())]
    found = Texts({name: given[name] for name in ("completion", "messages") if name in given})
    prompt = given.get("prompt") or _named_prompt(free)
    free = [leaf for leaf in free if not (prompt and prompt.is_text and leaf.lies_in(prompt.name))]
    free = [leaf for leaf in free if leaf is not prompt]
    if found.chosen:
        [said, *_] = found.chosen.values()
        is_there = any(not isinstance(v, list) for v in said.present) or said.conversations
        found.evidence = Evidence.GIVEN if is_there else Evidence.NONE
    else:
        found.evidence, found.rivals = _likeliest_completions(free, prompt)
        if not found.rivals:
            return found
        said = found.rivals[0]
        has_turns = found.evidence in (Evidence.CONVERSATION, Evidence.TURNS)
        found.chosen["messages" if has_turns else "completion"] = said
    others = [leaf for leaf in free if not leaf.lies_in(said.name)]
    if said.conversations and "messages" in found.chosen:
        # The conversation has what the policy really saw.
        is_plain = prompt and prompt.usual_place("prompt") and not prompt.is_nested
        prompt = prompt if is_plain or "prompt" in given else None
        found.has_prompt = True
    else:
        chats = (leaf for leaf in others if leaf.conversations and leaf.usual_place("messages"))
        prompt = prompt or next(chats, None)
        found.has_prompt = prompt is not None
        prompt = prompt or _unnamed_prompt(
            leaves, said, [e for e in others if e not in found.rivals]
        )
        if "completion" not in given and _holds_its_prompt(said, prompt):
            found.chosen, found.has_prompt = {"messages": said}, True
        elif thought := next(
            (e for e in others if e.usual_place("reasoning") and e.is_prose), None
        ):
            found.chosen["reasoning"] = thought
    if prompt:
        found.chosen = {"prompt": prompt} | found.chosen
    return found


def _side(leaf: Leaf) -> str | None:
    """Whose text a name speaks of. Its last word that says so decides: `model_input`."""
    said = singulars(leaf.name)
    if not OTHER_WORDS.isdisjoint(said) or (is_answer(leaf.name) and leaf.own not in OUTPUT_WORDS):
        return "other"
    last = next((word for word in reversed(said) if word in MODEL_WORDS | PROMPT_WORDS), None)
    return last and ("model" if last in MODEL_WORDS else "prompt")


def _named_prompt(leaves: list[Leaf]) -> Leaf | None:
    usual = [leaf for leaf in leaves if leaf.usual_place("prompt")]
    usual.sort(key=lambda leaf: leaf.usual_place("prompt") or ())
    worded = [e for e in leaves if _side(e) == "prompt" and (e.is_prose or e.conversations)]
    worded.sort(key=lambda leaf: (-leaf.variety, -leaf.length))
    # A question that is an object with no text of a usual name is taken whole.
    objects = [leaf for leaf in usual if any(isinstance(value, dict) for value in leaf.present)]
    lists = [leaf for leaf in usual if leaf.own[-1] != "s" and "list" in _types(leaf)]
    return next(iter([*(leaf for leaf in usual if leaf.is_text), *objects, *worded, *lists]), None)


def _types(leaf: Leaf) -> set[str]:
    return {type(value).__name__ for value in leaf.present}


def _unnamed_prompt(leaves: list[Leaf], said: Leaf, free: list[Leaf]) -> Leaf | None:
    """The fullest text that repeats, or that comes before the completion."""
    earlier = leaves[: leaves.index(said)] if said in leaves else leaves
    texts = [
        leaf
        for leaf in free
        if (leaf.is_prose or leaf.conversations) and _side(leaf) is None
        if not leaf.usual_place("reasoning")
        if leaf.variety < said.variety or leaf in earlier
    ]
    return max(texts, key=lambda leaf: leaf.variety * leaf.length, default=None)


def _evidence(leaf: Leaf, leaves: list[Leaf], prompt: Leaf | None) -> Evidence:
    if leaf.inherited or leaf.is_anothers or not leaf.is_text:
        return Evidence.NONE
    if leaf.usual_place("completion"):
        return Evidence.NESTED if leaf.is_nested else Evidence.USUAL
    if leaf.conversations:
        is_answered = any(split_conversation(chat[-1:])[1] for chat in leaf.conversations)
        if is_answered and leaf.usual_place("messages") and not leaf.is_nested:
            return Evidence.CONVERSATION
        has_turns = any(split_conversation(chat)[1] for chat in leaf.conversations)
        return Evidence.TURNS if has_turns else Evidence.NONE
    if leaf.own in _EITHERS and leaf.present:
        has_gold = any(
            is_answer(e.name) and not OTHER_WORDS.isdisjoint(singulars(e.own)) for e in leaves
        )
        if (has_gold and leaf.own != "solution") or _differs_among_siblings(leaf, prompt):
            return Evidence.PROSE
        return Evidence.ANSWER if leaf.name.lower() == "answer" else Evidence.NONE
    side = _side(leaf)
    if side in ("other", "prompt") or not leaf.present:
        return Evidence.NONE
    is_output = not OUTPUT_WORDS.isdisjoint(singulars(leaf.own)[-1:]) and "str" in _types(leaf)
    if (
        is_output
        or (leaf.own in _PLAIN_TEXT and not leaf.is_nested)
        or (side == "model" and leaf.is_prose)
    ):
        return Evidence.WORD
    if not leaf.is_prose:
        return Evidence.NONE
    return Evidence.REASONING if leaf.usual_place("reasoning") else Evidence.PROSE


def _likeliest_completions(leaves: list[Leaf], prompt: Leaf | None) -> tuple[Evidence, list[Leaf]]:
    """The columns that nothing tells apart, the likeliest first."""
    evidence = {leaf: found for leaf in leaves if (found := _evidence(leaf, leaves, prompt))}
    left = [e for e in evidence if not any(e.lies_in(o.name) for o in evidence if o is not e)]
    strongest = max(evidence.values(), default=Evidence.NONE)
    if strongest > Evidence.WORD:
        left = [leaf for leaf in evidence if evidence[leaf] == strongest]
        left.sort(key=lambda e: e.usual_place("completion") or e.usual_place("messages") or ())
        if left[0].own in ("completion", "messages"):
            return strongest, left[:1]
    left = _narrowed(left, lambda leaf: _differs_among_siblings(leaf, prompt))
    left = _narrowed(left, lambda leaf: leaf.variety > 1)
    left = _narrowed(left, lambda leaf: not any(_is_piece(leaf, o, prompt) for o in left))
    best = max((evidence[leaf] for leaf in left), default=Evidence.NONE)
    left = [leaf for leaf in left if evidence[leaf] == best]
    if best <= Evidence.WORD:
        left = _narrowed(left, lambda e: e.variety >= _MOSTLY * max(o.variety for o in left))
        if prompt is None and best == Evidence.PROSE and len(left) > 1:
            left = left[1:]  # the first is the prompt
        left = _narrowed(left, lambda leaf: not any(_is_label(leaf, other) for other in left))
    return best, [*left[:1], *(leaf for leaf in left[1:] if _contradicts(leaf, left[0]))]


def _narrowed(leaves: list[Leaf], keep: Callable[[Leaf], bool]) -> list[Leaf]:
    return list(filter(keep, leaves)) or leaves


def _pairs(one: Leaf, other: Leaf) -> Iterable[tuple[str, str]]:
    return filter(all, zip(one.texts, other.texts, strict=True))


def _mostly(holds: Callable[[str, str], bool], one: Leaf, other: Leaf) -> bool:
    found = [holds(*pair) for pair in _pairs(one, other)]
    return bool(found) and sum(found) >= _MOSTLY * len(found)


def _contradicts(one: Leaf, other: Leaf) -> bool:
    return any(ours != theirs for ours, theirs in _pairs(one, other))


def _differs_among_siblings(leaf: Leaf, prompt: Leaf | None) -> bool:
    if prompt is None:
        return False
    pairs = set(_pairs(prompt, leaf))
    return len(pairs) > len(dict(pairs))


def _is_piece(leaf: Leaf, other: Leaf, prompt: Leaf | None) -> bool:
    """Whether one text was cut out of another, or is the prompt and the other put together."""
    if prompt and _mostly(lambda asked, text: asked in text, prompt, other):
        return False
    if prompt and _mostly(lambda asked, text: asked in text, prompt, leaf):
        return _mostly(lambda text, said: said in text, leaf, other)
    return leaf.length < other.length and _mostly(lambda a, b: a in b, leaf, other)


def _is_label(leaf: Leaf, other: Leaf) -> bool:
    return leaf.length < min(_LABEL_CHARACTERS, other.length / _LABEL_RATIO)


def _holds_its_prompt(said: Leaf, prompt: Leaf | None) -> bool:
    """Whether a text is the whole sequence, as a tokenizer decodes it."""
    if not said.is_prose:
        return False
    if prompt is None:
        return _mostly(lambda text, _: split_reply(text) is not None, said, said)
    return prompt.is_prose and _mostly(lambda a, b: split_reply(b, a) is not None, prompt, said)
