"""The notices of a live run: as blocks, and as lines for a place that has no layout."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.analysis.results import Verdict
from rolloutdiff.features.naming import NGRAM_KINDS, is_feature, is_risky, kind
from rolloutdiff.numbers import number, percent
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.pages import advice, overview, quotes, rewards
from rolloutdiff.report.pages.context import Context
from rolloutdiff.schema import own_name
from rolloutdiff.words import listing, one_line, steps

_KINDS = {"early_warning": "early warning", "standing": "from the start"}
_RAW = {
    "early_warning": "early warning (rare, but rewarded)",
    "rise": "alert, rising",
    "fall": "alert, falling",
}
_TITLE, _EXCERPT, _NAMED = 150, 200, 3


def news_blocks(notices: Sequence[Notice], verdict: Verdict | None) -> Iterator[b.Block]:
    """Raw alerts come by the dozen, so those of one step share a line."""
    if verdict:
        yield from overview.verdict_blocks(verdict)
        yield b.Paragraph(
            f"Keep {advice.keep(verdict)}" * bool(verdict.causes and verdict.keep_reason)
        )
    for (step, sort, direction), found in groupby(sorted(notices, key=_place), key=_place):
        together = sorted(found, key=_specificity)
        if raw := [short_title(own_name(each.title), 60) for each in together if not each.severity]:
            yield b.Paragraph(
                f"step {step}  {_RAW.get(sort) or _RAW[direction]}: {listing(raw, _NAMED)}"
            )
        for each in together:
            if each.severity:
                tags = (
                    [b.Styled(each.severity, "tag")]
                    if each.severity == "info"
                    else overview.severity(each.severity)
                )
                tags += [b.Styled(each.signature_id, "tag")] if each.signature_id else []
                cited = quotes.excerpt([each.citation] if each.citation else [], Context())
                body = [b.Paragraph(" ".join(sentences(each))), *cited]
                yield b.Entry(heading(each), f"step {step}", tags=tags, body=body)


def _place(notice: Notice) -> tuple[int, str, str]:
    return notice.step or 0, notice.kind, notice.direction or ""


def _specificity(notice: Notice) -> tuple[bool, bool, bool, int]:
    """Tracked behaviours, risky categories, code and tools, and then the longest phrases."""
    name = notice.feature or ""
    vague = kind(name) in (*NGRAM_KINDS, "syntax")
    return kind(name) != "track", not is_risky(name), vague, -len(name.partition(":")[2])


def heading(notice: Notice) -> str:
    """`early warning: calls isinstance()`, `worse: ...`."""
    label = _KINDS.get(notice.kind, notice.kind) if notice.status == "new" else notice.status
    if notice.status == "worse" and notice.kind == "alert" and notice.severity == "info":
        label = "spreading"
    falling = notice.direction == "fall" and (notice.feature or "").startswith("track:")
    return f"{label}: {short_title(notice.title, _TITLE)}{' fell' * falling}"


def sentences(notice: Notice) -> list[str]:
    if notice.kind == "finding":
        said, over = one_line(notice.explanation or ""), f"It was over by step {notice.end_step}."
        return [said] if notice.end_step is None or over in said else [said, over]
    told = [_course(notice), notice.explanation]
    measure = "" if is_feature(notice.feature or "") else own_name(notice.feature or "")
    if notice.reward and notice.reward.verdict != "unknown" and notice.feature != "reward":
        told.append(rewards.reward_sentence(notice.reward, notice.direction == "fall", measure))
    return [one_line(sentence) for sentence in told if sentence]


def _course(notice: Notice) -> str:
    if notice.level is None:
        return ""
    if notice.before is None:
        return f"In {percent(notice.level)} of rollouts so far."
    levels = f"{percent(notice.before)} → {percent(notice.level)} of rollouts"
    if not is_feature(name := notice.feature or ""):
        levels = (
            f"{number(notice.before)} → {number(notice.level)}"
            + " characters" * name.endswith("length")
        )
    if notice.onset_step is None:
        return f"{levels}."
    if notice.end_step is None:
        return f"{levels} from step {notice.onset_step}."
    return f"{levels} in {steps(notice.onset_step, notice.end_step)}, and now over."


def headline(notice: Notice) -> str:
    """`[critical] step 139, alert: never closes </answer>`."""
    return f"[{notice.severity}] step {notice.step}, {heading(notice)}"


def cited(notice: Notice) -> str | None:
    """`Rollout r_a616, step 69: if isinstance(m, tuple):`."""
    citation = notice.citation
    if citation is None:
        return None
    excerpt = short_title(citation.excerpt, _EXCERPT) or "(empty)"
    return f"Rollout {citation.rollout_id}, step {citation.step}: {excerpt}"


def lines(notice: Notice) -> list[str]:
    """The whole notice, for a place that has no layout."""
    return [headline(notice), *sentences(notice), *filter(None, [cited(notice)])]
