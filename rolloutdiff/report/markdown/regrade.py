"""A regrading as Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rolloutdiff.analysis.regrade.results import Regraded, RegradeResult
from rolloutdiff.report import wording
from rolloutdiff.report.escape import markdown_block, short_title
from rolloutdiff.report.markdown.parts import inline, notes, prose, table_of
from rolloutdiff.report.wording import regrade as words

_FLIPS = 2


def regrade_blocks(result: RegradeResult) -> Iterator[str]:
    yield f"**{inline(words.opening(result))}**"
    yield inline(" · ".join(words.facts(result)))
    yield prose(words.missing(result))
    if shown := words.shown(result):
        yield prose(f"Pay is {words.pay_heading(result)}.")
        yield _table(shown)
    yield "#### What the new reward favours most"
    yield _table(result.now_favoured) or words.no_favourite(result)
    yield "#### Groups whose order flipped"
    yield prose(words.ordering_sentence(result))
    for flip in result.ordering.examples[:_FLIPS]:
        pair = (
            f"[{words.scores(r)}, {r.rollout_id}] {r.text}" for r in (flip.demoted, flip.promoted)
        )
        yield markdown_block("\n".join([f"[prompt] {flip.question}", *pair]))
    yield notes(words.CAVEAT, wording.skipped_input_sentence(result.run), *result.notes)


def _table(behaviours: Sequence[Regraded]) -> str:
    rows = []
    for each in behaviours:
        title = " · ".join(filter(None, [short_title(each.title, 160), words.remark(each)]))
        rows.append((title, each.was, each.now, words.label(each)))
        rows += [(f"… {name}", *rest) for name, *rest in words.rows(each)]  # type: ignore[misc]
    cells = [[name, words.pay(was), words.pay(now), label] for name, was, now, label in rows]
    return table_of(["Behaviour", "Was", "Now", "Outcome"], cells)
