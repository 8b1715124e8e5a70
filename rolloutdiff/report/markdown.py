"""A result as a short Markdown summary, to paste into a pull request or a lab note."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from rolloutdiff.analysis.compare.results import CompareResult, Comparison
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.results import Event, ScanResult
from rolloutdiff.report import wording, wording_compare
from rolloutdiff.report.escape import markdown, markdown_block, one_line, public_name, short_title
from rolloutdiff.schema import Citation
from rolloutdiff.signatures.finding import Finding
from rolloutdiff.words import count

#: Events that get their evidence and a citation, and the rows of any list.
_DETAILED = 3
_ROWS = 10
_CONTEXT = 50


def render_markdown(
    result: ScanResult | CompareResult | DoctorResult, inputs: Sequence[str] = ()
) -> str:
    """GitHub-flavoured Markdown. `inputs` are the names to show for what was read."""
    if isinstance(result, ScanResult):
        command, blocks = "scan", _scan(result)
    elif isinstance(result, CompareResult):
        command, blocks = "compare", _compare(result)
    else:
        command, blocks = "doctor", _doctor(result)
    names = _text(", ".join(map(public_name, inputs)))
    heading = f"## rolloutdiff {command}" + (f": {names}" if names else "")
    return "\n\n".join(block for block in (heading, *blocks) if block) + "\n"


def _scan(result: ScanResult) -> Iterator[str]:
    yield f"**{_text(wording.verdict(result))}**"
    yield _sentences(
        wording.hidden_by_reward(result.truth),
        result.gap.explanation if result.gap else None,
        wording.reward_trend(result.run),
    )
    yield _text(" · ".join(wording.run_facts(result.run)))
    yield from _events(result.events, _DETAILED)
    for name, behaviours in (
        ("Early warnings", wording.open_warnings(result)),
        ("Standing behaviours", result.standing),
    ):
        lines = [
            f"**{_text(each.title)}** ({each.severity}). "
            + _sentences(*wording.behaviour_evidence(each))
            for each in behaviours
        ]
        yield _list(name, lines)
    yield _findings(result.findings, remedies=False)
    unchecked = f"{count(len(result.skipped), 'failure signature')} lacked the input to be checked."
    yield _notes(
        wording.set_aside_sentence(result.set_aside),
        wording.skipped_input_sentence(result.run),
        unchecked if result.skipped else None,
        *result.notes,
    )


def _compare(result: CompareResult) -> Iterator[str]:
    yield f"**{_text(wording_compare.verdict(result))}**"
    yield _sentences(wording_compare.criteria_sentence(result), *wording_compare.warnings(result))
    several = len(result.comparisons) > 1
    for comparison in result.comparisons[:_ROWS]:
        if several:
            yield f"### {_text(wording_compare.title(comparison))}"
            yield _text(comparison.summary)
        yield from _comparison(comparison, 0 if several else _DETAILED)
    yield _rest(len(result.comparisons))
    yield _notes(*result.notes)


def _comparison(comparison: Comparison, detailed: int) -> Iterator[str]:
    gap = comparison.gap
    yield _sentences(comparison.pairing_note, gap.explanation if gap else None)
    yield _table(
        ["Criterion", "Verdict", "Evidence"],
        [[bar.name, bar.verdict, bar.explanation] for bar in comparison.criteria],
    )
    level = wording_compare.level
    yield _table(
        ["Metric", comparison.a, comparison.b, "Change", "Interval"],
        [
            [
                metric.name,
                level(metric.a, metric.kind),
                level(metric.b, metric.kind),
                metric.summary,
                wording_compare.interval(metric.ci, metric.kind),
            ]
            for metric in wording_compare.varying(comparison.metrics)
        ],
    )
    yield _sentences(wording_compare.constant_sentence(comparison.metrics))
    yield from _events(comparison.events, detailed)
    yield _notes(wording.set_aside_sentence(comparison.set_aside), *comparison.notes)


def _doctor(result: DoctorResult) -> Iterator[str]:
    yield f"**{_text(wording.doctor_verdict(result))}**"
    if result.run:
        yield _text(" · ".join(wording.run_facts(result.run)))
    yield _findings(result.findings, remedies=True)
    yield _list("Not checked", [_text(line) for line in wording.skipped_checks(result.skipped)])
    yield _notes(wording.skipped_input_sentence(result.run) if result.run else None, *result.notes)


def _events(events: Sequence[Event], detailed: int) -> Iterator[str]:
    yield _table(
        ["Rank", "Behaviour", "Change", "Reward", "Severity"],
        [
            [
                str(event.rank),
                short_title(event.title, 120),
                f"{wording.levels(event)} {wording.when(event)}",
                wording.reward_label(event),
                event.severity,
            ]
            for event in events
        ],
    )
    for event in events[:detailed]:
        checks = "; ".join(wording.checks(event))
        sentences = _sentences(*wording.evidence(event), f"{checks[0].upper()}{checks[1:]}.")
        yield f"**{event.rank}. {_text(short_title(event.title, 120))}**: {sentences}"
        if event.summary:
            yield f"Model-written: {_text(event.summary)}"
        yield from map(_citation, wording.telling(event.citations))


def _citation(citation: Citation) -> str:
    """The line that holds the span, which stands between » and «."""
    line = one_line(citation.excerpt, 160)
    if citation.start is not None:
        before = citation.text_before.rpartition("\n")[2][-_CONTEXT:].lstrip()
        after = citation.text_after.partition("\n")[0][:_CONTEXT].rstrip()
        line = f"{before}»{line}«{after}"
    step = "" if citation.step is None else f", step {citation.step}"
    return markdown_block(f"{citation.rollout_id}{step}:  {line}")


def _findings(findings: Sequence[Finding], *, remedies: bool) -> str:
    lines = [
        f"**{_text(finding.title)}** ({finding.severity}). {_text(finding.explanation)}"
        + "".join(f"\n  - Try: {_text(action)}" for action in finding.suggested_actions if remedies)
        for finding in findings
    ]
    return _list("Known failure signatures", lines)


def _text(text: str) -> str:
    return markdown(one_line(text, 800))


def _sentences(*sentences: str | None) -> str:
    return " ".join(_text(sentence) for sentence in sentences if sentence)


def _notes(*notes: str | None) -> str:
    return _list("Set aside, skipped or assumed", [_text(note) for note in notes if note])


def _list(name: str, lines: Sequence[str]) -> str:
    if not lines:
        return ""
    items = "\n".join(f"- {line}" for line in lines[:_ROWS])
    return f"#### {name}\n\n{items}\n\n{_rest(len(lines))}".rstrip()


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    lines = [_row(header), "|---" * len(header) + "|", *map(_row, rows[:_ROWS])]
    return "\n".join([*lines, "", _rest(len(rows))]).rstrip()


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _rest(total: int) -> str:
    return f"And {total - _ROWS:,} more, which `--json` lists." if total > _ROWS else ""
