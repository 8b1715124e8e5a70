"""Every place at which a rollout shows a behaviour or matches a pattern."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict

from rolloutdiff.analysis.results import Tracked
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.commands.behaviours import Named
from rolloutdiff.excerpts import Span
from rolloutdiff.features.tracked.passages import passages
from rolloutdiff.features.tracked.patterns import MAX_SPANS, TimedPattern
from rolloutdiff.viewer.viewed import Viewed


def marks_of(run: Viewed, row: int, transcript: Transcript, behaviour: Named) -> list[Span]:
    spans = run.behaviours.run.glossary.spans(transcript.row, behaviour.features)
    marks, found = [span for each in spans.values() for span in each], behaviour.found
    if isinstance(found, Tracked) and found.method == "regex" and len(marks) == MAX_SPANS:
        # A scan keeps only the first matches, and not which kinds of turn it searched.
        kinds = {p.kind for p in transcript.parts for at, _ in marks if p.start <= at < p.end}
        again = all_matches(found.definition, transcript, kinds)
        marks = again if again[:MAX_SPANS] == marks else marks
    return marks + _in_the_overview(run, row, transcript, behaviour)


def _in_the_overview(run: Viewed, row: int, transcript: Transcript, behaviour: Named) -> list[Span]:
    """It marks a feature together with the words that go with it."""
    from rolloutdiff.analysis.measure.phrases import find_phrase  # late: it loads scipy
    from rolloutdiff.analysis.verdict.example import telling_marks

    rollout_id = transcript.row["rollout_id"]
    cited = behaviour.found.citations if behaviour.found else []
    marks = [
        (each.start, each.end)
        for each in cited
        if each.rollout_id == rollout_id and each.start is not None and each.end is not None
    ]
    example, event = run.result.example, behaviour.event
    if example and event and rollout_id in (example.early.rollout_id, example.late.rollout_id):
        phrase = find_phrase(run.data, row, event.features)
        marks += telling_marks(transcript.completion, [phrase.span] if phrase else [])
    return marks


def all_matches(pattern: str, transcript: Transcript, kinds: Collection[str] = ()) -> list[Span]:
    """In some kinds of turn, or else in all that the policy wrote."""
    own = passages(transcript.completion, map(asdict, transcript.parts), kinds)
    return TimedPattern(pattern).find(transcript.completion, own, len(transcript.completion) + 1)
