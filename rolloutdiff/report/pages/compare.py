"""The page of a comparison."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rolloutdiff.features.naming import kind
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages import advice, cards, gain, metrics, overview, quotes, story, tracked
from rolloutdiff.report.pages.context import Context, more
from rolloutdiff.words import count, listing

if TYPE_CHECKING:
    from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Side

_CRITERIA: dict[str, b.Style] = {
    "SUPPORTED": "good",
    "NOT SUPPORTED": "critical",
    "INCONCLUSIVE": "warning",
}


def overall(result: CompareResult) -> Comparison:
    """The last side against the first."""
    return [each for each in result.comparisons if each.a == result.sides[0].name][-1]


def compare_page(result: CompareResult, context: Context) -> b.Page:
    """It opens with the last side against the first, unless another pair has a graver verdict."""
    pairs = [overall(result), *result.comparisons]
    gravest = min(pairs, key=lambda each: overview.GRAVEST_FIRST.index(each.verdict.status))
    gravest = gravest if gravest.verdict.causes else pairs[0]
    verdicts = [bar.verdict for pair in result.comparisons for bar in pair.criteria]
    tally = [f"{verdicts.count(name)} {name.lower()}" for name in dict.fromkeys(verdicts)]
    summary = result.across.summary if result.across else pairs[0].summary
    subject = ""
    if gravest is not pairs[0]:
        numbers = {side.name: at for at, side in enumerate(result.sides, 1)}
        subject = f"Side {numbers[gravest.b]} against side {numbers[gravest.a]}"
    opening = [
        *overview.verdict_blocks(gravest.verdict, subject),
        b.Paragraph(summary.replace(gravest.verdict.reason, "").strip()),
        b.Paragraph(
            f"Criteria: {result.criteria_verdict} ({listing(tally)})." * bool(tally), "strong"
        ),
    ]
    # Families and concepts are fitted on the sides together, so `show` would not know them.
    rises = [
        member.name
        for event in pairs[0].events
        for member in event.features
        if event.shape == "rise" and kind(member.name) not in ("family", "says")
    ]
    command = context.command("show", rises[0]) if rises else None
    return b.Page(
        opening,
        list(_body(result, context)),
        advice.lines(Next=advice.typed(command)),
        lambda: _details(result, context),
    )


def _title(pair: Comparison) -> str:
    return f"{pair.a} → {pair.b}"


def _body(result: CompareResult, context: Context) -> Iterator[b.Block]:
    several, whole = len(result.sides) > 2, overall(result)
    yield metrics.sides_table(result)
    for side in result.sides:
        yield b.Paragraph(_overlap(side), "warning")
        yield from overview.skips(side, side.name)
    shown = result.comparisons[: context.limits.rows // 4]
    for pair in sorted(shown, key=lambda each: each is not whole):
        place = result.comparisons.index(pair) + 1
        if several:
            yield b.Heading(b.Styled(_title(pair)))
            yield b.Paragraph([overview.status(pair.verdict.status), " ", pair.summary])
        yield from _comparison(pair, place, context.briefer(len(shown)), pair is not whole)
    yield from more(len(result.comparisons), len(shown), "comparison")
    if several:
        yield from metrics.by_side(result)
    named = {each.name: each for pair in shown for each in pair.tracked}
    yield from tracked.questions(list(named.values()))


def _comparison(pair: Comparison, place: int, context: Context, brief: bool) -> Iterator[b.Block]:
    yield b.Paragraph(b.joined([pair.pairing_note, *pair.notes], " "), "quiet")
    if pair.criteria:
        yield b.Heading("Criteria")
        rows: list[list[b.Cell]] = [
            [b.Styled(c.verdict, _CRITERIA[c.verdict]), f"{c.name}: {c.explanation}"]
            for c in pair.criteria
        ]
        yield b.Table(rows, flexible=[1])
    if pair.gain and gain.is_told(pair.gain, pair.verdict):
        yield from gain.split(pair.gain, gain.numbered(pair.events))
    if gap := pair.gap:
        yield b.Heading("Is the gain real?", b.Styled(f"{gap.proxy} against {gap.truth}"))
        yield b.Paragraph(gap.explanation)
    alarmed, prefix = bool(pair.verdict.causes), f"event-{place}"
    yield from story.headlines(pair.events, context, pair.example, None, prefix, alarmed, brief)
    yield from tracked.entries(pair.tracked, pair.events, context, None, f"tracked-{place}")
    if brief:
        return
    if pair.example:
        yield from quotes.example(pair.example, context, (pair.a, pair.b))
    yield from story.leftovers(pair.events, pair.set_aside)
    yield from metrics.table(pair)
    yield from metrics.won_and_lost(pair, context)


def _details(result: CompareResult, context: Context) -> Iterator[b.Block]:
    shown = result.comparisons[: context.limits.rows // 4]
    own = context.briefer(len(shown))
    for place, pair in enumerate(shown, 1):
        sides, which = (pair.a, pair.b), _title(pair) * (pair is not overall(result))
        for title, blocks in {
            "Tracked": cards.of_behaviours(pair.tracked, f"tracked-{place}", own, None, sides),
            "Changes": cards.of_behaviours(pair.events, f"event-{place}", own, None, sides),
            "Prompts won and lost": metrics.moved_prompts(pair, own),
            "Explained by the prompts": cards.of_behaviours(
                pair.set_aside, f"aside-{place}", own.briefer()
            ),
        }.items():
            yield from cards.section(title, blocks, which)
    fields: list[tuple[str, b.Text]] = []
    for side in result.sides:
        read = [
            f"{side.format} dump",
            *metrics.side_facts(side),
            f"content hash `{side.content_hash}`",
        ]
        fields.append((side.name, b.joined(read, " · ")))
        fields += [
            ("Also in training", b.Styled(each))
            for each in (side.train_overlap.examples[:5] if side.train_overlap else ())
        ]
    hashes = {
        "Criteria, SHA-256": result.criteria_hash,
        "Training dump, content hash": result.train_hash,
    }
    fields += [(name, b.Styled(value, "code")) for name, value in hashes.items() if value]
    yield from overview.provenance(result, fields, context)


def _overlap(side: Side) -> str:
    """How many of a side's prompts occur in training, if that was asked."""
    if (overlap := side.train_overlap) is None:
        return ""
    if not overlap.prompt_ids:
        return f"No prompt of {side.name} occurs in training."
    return (
        f"Of the {count(side.prompts, 'prompt')} of {side.name}, training has {overlap.exact:,} "
        f"exactly and {overlap.normalised:,} more after normalising."
    )
