"""Rollouts as evidence: one prompt early and late, and citations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from rolloutdiff.analysis.live.notices import best_citation
from rolloutdiff.excerpts import Span, abridge
from rolloutdiff.numbers import number
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import passages
from rolloutdiff.report.pages.context import Context
from rolloutdiff.words import count, one_line

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Example, Response, Turn
    from rolloutdiff.analysis.transcript import Transcript
    from rolloutdiff.schema import Citation

_SPEAKERS = {"reasoning": "reasoning", "call": "call", "result": "tool", "user": "user"}
_MARKINGS: tuple[b.Style, b.Style] = ("lost", "mark")
_PAIRS = {("before", "after"): "Before and after", ("with", "without"): "With it and without"}
_ROLES = {"with": "with it", "without": "without it"}
#: Of the early and late pair: the turns shown of each, and of those that both begin with; the
#: characters of a turn; and a terminal's lines for a response.
_TURNS, _SHARED_TURNS, _CHARACTERS, _LINES = 4, 3, 520, 5
#: The characters and lines that are shown of a citation, and of the text on either side of it.
_EXCERPT, _AROUND = (900, 12), (320, 5)


def example(found: Example, context: Context, sides: Sequence[str] = ()) -> Iterator[b.Block]:
    """`sides` are their names, in a comparison."""
    pair = found.early, found.late
    key = [
        b.Styled(word, style)
        for word, style, response in zip(("lost", "gained"), _MARKINGS, pair, strict=True)
        if any(turn.marks for turn in response.turns)
    ]
    subject = "One prompt" if found.same_prompt else "Two similar prompts"
    title = f"{subject}, {'on both sides' if sides else 'early and late'}"
    yield b.Heading(title, b.joined(["chosen to show the change", *key], "  "))
    both = zip(found.early.turns[:-1], found.late.turns[:-1], strict=False)
    same = [a for a, _ in takewhile(lambda turns: turns[0].text == turns[1].text, both)]
    shared = same * found.same_prompt
    quotes = []
    for at, response in enumerate(pair):
        own = _key_turns(response.turns[len(shared) :], _TURNS)
        spoken = sum(each.by_policy and each.kind != "call" and len(each.text) > 80 for each in own)
        quotes.append(
            b.Quote(
                [*_asked(response) * (not found.same_prompt), *(own or [b.Passage("")])],
                [b.Styled(sides[at]) if sides else "", *_facts(response)],
                _id(response.rollout_id, context),
                _MARKINGS[at],
                lines=max(_LINES // max(spoken, 1), 2),
                whole=_whole(_transcript(response.rollout_id, context), (), context),
            )
        )
    above = _asked(found.late) * found.same_prompt + _key_turns(shared, _SHARED_TURNS)
    yield b.Columns(quotes, above)


def _asked(response: Response) -> list[b.Passage]:
    question = abridge(response.question, [], 2 * _CHARACTERS)[0]
    return [passages.prompt(question)] * bool(question.strip())


def _key_turns(turns: Sequence[Turn], most: int) -> list[b.Passage]:
    """The marked turns and the last come first, each with the one that it answers, and then the
    user's last request."""
    turns = [turn for turn in turns if turn.text.strip()]
    wanted = [*[at for at, turn in enumerate(turns) if turn.marks][:2], len(turns) - 1]
    order = [near for at in wanted for near in (at, at - 1) if near >= 0]
    order += [at for at, turn in enumerate(turns) if turn.kind == "user"][-1:]
    kept = list(dict.fromkeys([*order, *reversed(range(len(turns)))]))[:most]
    shown = []
    for at, turn in enumerate(turns):
        if at in kept:
            text, marks = abridge(turn.text, turn.marks, _CHARACTERS)
            speaker = _SPEAKERS.get(turn.kind, "policy" if turn.by_policy else "given")
            speaker = "policy" if turn.kind == "result" and turn.by_policy else speaker
            shown.append(b.Passage(text.rstrip(), speaker, turn.kind, turn.by_policy, marks=marks))
        elif not at or at - 1 in kept:
            shown.append(passages.gap())
    return shown


def excerpt(citations: Sequence[Citation], context: Context) -> list[b.Block]:
    """The best of them, as the line that holds its span."""
    if (best := best_citation(citations)) is None:
        return []
    span = one_line(best.excerpt, 200)
    before = best.text_before.rpartition("\n")[2].lstrip()[-30:] * (best.start is not None)
    after = best.text_after.partition("\n")[0][:60] * (best.start is not None)
    marks = [(len(before), len(before) + len(span))] * (best.start is not None)
    passage = b.Passage(before + span + after, marks=marks)
    return [b.Quote([passage], _facts(best)[:1], _id(best.rollout_id, context), lines=1)]


def cited(
    citations: Sequence[Citation],
    context: Context,
    found: Any = None,
    sides: Sequence[str] = (),
    others: str = "Cited rollouts",
) -> Iterator[b.Block]:
    """Those that were chosen to be read against each other, side by side, and then the `others`."""

    def label(each: Citation) -> b.Text:
        side = b.Styled(context.links.side_of(each.rollout_id, found))
        return b.joined([_ROLES.get(each.role, each.role), side], ", in ")

    left = list(citations)
    for roles, title in _PAIRS.items():
        each_role = ([each for each in citations if each.role == role] for role in roles)
        for pair in list(zip(*each_role, strict=False))[:2]:
            labels = sides if sides and roles[0] == "before" else list(map(label, pair))
            both = side_by_side(pair, labels, context, found)
            yield b.Heading(title + ", on the same prompt" * bool(both.shared))
            yield both
            left = [each for each in left if each not in pair]
    if left:
        yield b.Heading(others)
        labels = list(map(label, left[:6]))
        yield from (
            side_by_side(left[at : at + 2], labels[at : at + 2], context, found)
            for at in range(0, len(labels), 2)
        )


def side_by_side(
    citations: Sequence[Citation], labels: Sequence[b.Text], context: Context, found: Any = None
) -> b.Columns:
    """A prompt that they share is shown once. One with no span of its own is shown at the same
    share of its length as the first is."""
    quotes, prompts, place = [], [], 0.0
    for citation, label in zip(citations, labels, strict=True):
        whole = _transcript(citation.rollout_id, context)
        held = whole or _as_far_as_cited(citation)
        text, start = held.completion, len(citation.text_before)
        if whole:
            unmarked = max(text.rfind(citation.excerpt), 0) if start else round(place * len(text))
            start = unmarked if citation.start is None else citation.start
        marks = [(start, start + len(citation.excerpt))] * (citation.start is not None)
        place = start / max(len(text), 1) if marks and citation.role == "with" else 0.0
        low, high = _window(text, (start, start + len(citation.excerpt)))
        is_cut = bool(text[:low].strip() or text[high:].strip())
        shown = passages.passages(held, marks, (low, high))
        asked = (
            context.transcripts.question(whole.row["prompt"])
            if whole and context.transcripts
            else citation.prompt
        )
        prompts.append([passages.prompt(abridge(asked, [], _CHARACTERS)[0])] * bool(asked.strip()))
        quotes.append(
            b.Quote(
                [replace(each, speaker=each.speaker or "policy") for each in shown],
                [label, *_facts(citation)],
                _id(citation.rollout_id, context, found),
                outline=passages.outline(whole, 16) if whole else "",
                whole=_whole(whole, marks, context) if is_cut else None,
            )
        )
    if len(prompts) > 1 and all(each == prompts[0] for each in prompts):
        return b.Columns(quotes, prompts[0])
    own = zip(quotes, prompts, strict=True)
    return b.Columns([replace(each, passages=[*asked, *each.passages]) for each, asked in own])


def _as_far_as_cited(citation: Citation) -> Transcript:
    from rolloutdiff.analysis.transcript import Part, Transcript  # late: only HTML needs it

    text = citation.text_before + citation.excerpt + citation.text_after
    return Transcript({"completion": text}, [Part("text", True, 0, len(text))])


def _window(text: str, focus: Span) -> Span:
    """A short rollout is shown whole."""
    if _reach(text, *_EXCERPT) == len(text):
        return 0, len(text)
    start, end = focus if focus[1] > focus[0] else (focus[0], len(text))
    shown = start + _reach(text[start:end], *_EXCERPT)
    after = _reach(text[end:], *_AROUND) if shown == end else 0
    return start - _reach(text[:start][::-1], *_AROUND), shown + after


def _reach(text: str, characters: int, lines: int) -> int:
    """The length of the longest start of a text that is within both limits."""
    return len("\n".join(text[:characters].split("\n")[:lines]))


def _transcript(rollout_id: str, context: Context) -> Transcript | None:
    return context.transcripts.get(rollout_id) if context.transcripts else None


def _whole(transcript: Transcript | None, marks: Sequence[Span], context: Context) -> b.Fold | None:
    if transcript is None:
        return None
    room, prompt = context.limits.characters, transcript.row["prompt"] or ""
    asked = passages.prompt(abridge(prompt, [], room // 3)[0], folded=True)
    quote = b.Quote([*[asked] * bool(prompt), *passages.up_to(transcript, marks, room)])
    return b.Fold(f"Whole rollout, {count(len(transcript.completion), 'character')}", [quote])


def _facts(rollout: Citation | Response) -> list[str]:
    step = [f"step {rollout.step}"] * (rollout.step is not None)
    return step + [f"reward {number(rollout.reward)}"] * (rollout.reward is not None)


def _id(rollout_id: str, context: Context, found: Any = None) -> b.Styled:
    return b.Styled(rollout_id, link=context.links.rollout(rollout_id, found))
