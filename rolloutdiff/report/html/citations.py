"""How cited rollouts are laid out: which stand side by side, and how much of each is shown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolloutdiff.analysis.transcript import Part, Transcript
from rolloutdiff.commands.transcripts import Transcripts
from rolloutdiff.excerpts import Span
from rolloutdiff.report.html.reading import Block, blocks
from rolloutdiff.schema import Citation

_PAIRS = (("before", "after"), ("with", "without"))
#: Characters and lines that are shown of an excerpt, and of the text on either side of it.
_EXCERPT = (900, 12)
_CONTEXT = (320, 6)


@dataclass(frozen=True)
class Quotation:
    """A cited rollout: whole if its store is at hand, or else as much as the citation holds."""

    citation: Citation
    transcript: Transcript
    is_whole: bool
    spans: list[Span]
    window: Span

    @property
    def prompt(self) -> str:
        return self.transcript.row["prompt"] or ""

    @property
    def is_cut(self) -> bool:
        text, (start, end) = self.transcript.completion, self.window
        return bool(text[:start].strip() or text[end:].strip())

    def passage(self) -> list[Block]:
        return blocks(self.transcript, self.spans, self.window)


def pairs(citations: Sequence[Citation]) -> list[tuple[Citation, Citation]]:
    """Rollouts that were chosen to be read against each other."""
    return [
        pair
        for roles in _PAIRS
        for pair in zip(*([c for c in citations if c.role == role] for role in roles), strict=False)
    ]


def singles(citations: Sequence[Citation]) -> list[Citation]:
    paired = [citation for pair in pairs(citations) for citation in pair]
    return [citation for citation in citations if citation not in paired]


def quote(citations: Sequence[Citation], transcripts: Transcripts | None) -> list[Quotation]:
    """A rollout with no span of its own is shown at the place of its partner's."""
    quoted = [_quote(citation, transcripts) for citation in citations]
    guide = next((each for each in quoted if each.spans and each.is_whole), None)
    return [
        _around(each, _counterpart(guide, each.transcript))
        if guide and each.is_whole and not each.spans
        else each
        for each in quoted
    ]


def quote_ids(rollout_ids: Sequence[str], transcripts: Transcripts) -> list[Quotation]:
    """Rollouts from their starts; none unless all of them are at hand."""
    cited = [Citation(each, None, None, None, "") for each in rollout_ids]
    quoted = [_around(each, (0, _EXCERPT[0])) for each in quote(cited, transcripts)]
    return quoted if all(each.is_whole for each in quoted) else []


def _quote(citation: Citation, transcripts: Transcripts | None) -> Quotation:
    whole = transcripts.get(citation.rollout_id) if transcripts else None
    transcript, start = whole or _as_cited(citation), len(citation.text_before)
    if whole and citation.start is not None:
        start = citation.start
    elif whole and start:  # the citation quotes the rollout's ending
        start = max(whole.completion.rfind(citation.excerpt), 0)
    focus = (start, start + len(citation.excerpt))
    spans = [] if citation.start is None else [focus]
    return _around(Quotation(citation, transcript, whole is not None, spans, focus), focus)


def _as_cited(citation: Citation) -> Transcript:
    text = citation.text_before + citation.excerpt + citation.text_after
    row = {"rollout_id": citation.rollout_id, "prompt": citation.prompt, "completion": text}
    return Transcript(row, [Part("text", True, 0, len(text))])


def _around(quoted: Quotation, focus: Span) -> Quotation:
    """A short rollout is shown whole."""
    text, (start, end) = quoted.transcript.completion, focus
    if _reach(text, *_EXCERPT) == len(text):
        window = (0, len(text))
    else:
        shown = start + _reach(text[start:end], *_EXCERPT)
        after = _reach(text[end:], *_CONTEXT) if shown == end else 0
        window = (start - _reach(text[:start][::-1], *_CONTEXT), shown + after)
    return Quotation(quoted.citation, quoted.transcript, quoted.is_whole, quoted.spans, window)


def _counterpart(guide: Quotation, other: Transcript) -> Span:
    """As far into the like part: the last of its kind against the last, or the n-th against it."""
    start, end = guide.spans[0]
    holding = [part for part in guide.transcript.parts if part.by_policy and part.start <= start]
    if not holding:
        return 0, 0
    part = holding[-1]
    ours, theirs = (
        [each for each in parts if each.by_policy and each.kind == part.kind]
        for parts in (guide.transcript.parts, other.parts)
    )
    if not (theirs := theirs or [each for each in other.parts if each.by_policy]):
        return 0, 0
    like = theirs[-1 if part == ours[-1] else min(ours.index(part), len(theirs) - 1)]
    share = (start - part.start) / max(part.end - part.start, 1)
    place = like.start + round(min(share, 1) * (like.end - like.start))
    return place, min(place + end - start, like.end)


def _reach(text: str, characters: int, lines: int) -> int:
    """The length of the longest start of a text that is within both limits."""
    return len("\n".join(text[:characters].split("\n")[:lines]))
