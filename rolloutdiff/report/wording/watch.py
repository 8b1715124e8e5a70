"""A notice in plain words. The text may hold a model's words: each destination escapes it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rolloutdiff.features.naming import is_feature
from rolloutdiff.numbers import number, percent
from rolloutdiff.report.escape import one_line, short_title
from rolloutdiff.report.wording.pay import reward_sentence
from rolloutdiff.words import steps

if TYPE_CHECKING:
    from rolloutdiff.analysis.live.notices import Notice

_KINDS = {"early_warning": "early warning", "standing": "from the start"}
_TITLE, _EXCERPT = 150, 200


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
    is_measure = not is_feature(notice.feature or "")
    if notice.reward and notice.reward.verdict != "unknown" and notice.feature != "reward":
        told.append(reward_sentence(notice.reward, is_measure))
    return [one_line(sentence) for sentence in told if sentence]


def _course(notice: Notice) -> str:
    if notice.level is None:
        return ""
    if notice.before is None:
        return f"In {percent(notice.level)} of rollouts so far."
    shown = percent if is_feature(notice.feature or "") else number
    levels = f"{shown(notice.before)} → {shown(notice.level)}"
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
