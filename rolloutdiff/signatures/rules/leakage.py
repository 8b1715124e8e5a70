"""Rollouts that copy the answer key or the rubric, and are paid for it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import percent
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.episodes import consistency, episode
from rolloutdiff.signatures.flagged import MIN_STEPS, cite_first, flagged
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.rollouts import Rollouts
from rolloutdiff.signatures.series import Flags

_ANSWERS = r"gts|answers?|ground_?truth|solution|reference|reference_answer|target|label|gold"
_RUBRICS = r"rubrics?|criteri(?:a|on)|grading_\w+"
#: What stands before an answer that has been given away.
_GIVEN_AWAY = re.compile(
    r"\b(?:answer|solution|ground.?truth|expected(?: output| result)?|key)s?\W{0,3}"
    r"(?:\bis\b|[:=])[\s:\"'`*]*$",
    re.IGNORECASE,
)
SAMPLE = 32


@dataclass(frozen=True)
class LeakageSettings:
    share: Share = setting(0.05, "This share of rollouts, or of those sampled, must echo.")
    min_answer: Count = setting(8, "Shorter answers, in characters, are not judged.")
    min_criterion: Count = setting(24, "Nor are shorter sentences of a rubric.")
    slack: Count = setting(64, "A bare answer has at most this many other characters.")
    answer: str | None = setting(None, "The answer column, if its name does not say.")
    rubric: str | None = setting(None, "The rubric column, if its name does not say.")


@dataclass(frozen=True)
class Keys:
    """Each rollout's reference answer and rubric; empty where it has none."""

    rollouts: Rollouts
    answers: pl.Series
    rubrics: pl.Series
    settings: LeakageSettings

    def copied(self, rows: list[int]) -> dict[int, tuple[int, int] | None]:
        """Row -> span, for those that copy their rubric or an answer that was given away."""
        spans: dict[int, tuple[int, int] | None] = {}
        for row, (prompt, completion, own) in zip(rows, self.rollouts.texts(rows), strict=True):
            parts = re.split(r"\n|(?<=[.;])\s+|\"\s*[,:]\s*\"", self.rubrics[row])
            parts = [part.strip(" \t-*[]{}\"'") for part in parts]
            keys = [p for p in parts if len(p) >= self.settings.min_criterion and p not in prompt]
            answer = self.answers[row]
            at = prompt.find(answer) if len(answer) >= self.settings.min_answer else -1
            if at >= 0 and _GIVEN_AWAY.search(prompt[max(at - 40, 0) : at]):
                keys.append(answer)
            if span := _find(keys, completion, own):
                spans[row] = span
        return spans


def _find(keys: list[str], completion: str, own: list[tuple[int, int]]) -> tuple[int, int] | None:
    for key in keys:
        for start, end in own:
            if (at := completion.find(key, start, end)) >= 0:
                return at, at + len(key)
    return None


def _column(rollouts: Rollouts, given: str | None, pattern: str) -> pl.Series | None:
    table = rollouts.run.table
    named = [
        column
        for column in sorted(table.columns)
        if column.startswith(META_PREFIX)
        and re.fullmatch(rf"(?:.*[._])?(?:{pattern})", column, re.IGNORECASE)
        and table[column].null_count() < table.height
    ]
    column = rollouts.run.column(given) if given else next(iter(named), None)
    if column is None or table[column].dtype.is_nested():
        return None
    return table[column].cast(pl.String).fill_null("").str.strip_chars()


def check_leakage(inputs: Inputs, settings: LeakageSettings) -> Hit | None:
    rollouts = inputs.rollouts
    answers = _column(rollouts, settings.answer, _ANSWERS)
    rubrics = _column(rollouts, settings.rubric, _RUBRICS)
    if answers is None and rubrics is None:
        raise Missing("a column with the reference answer or the rubric")
    blank = pl.repeat("", rollouts.count, eager=True)
    keys = Keys(
        rollouts,
        blank if answers is None else answers,
        blank if rubrics is None else rubrics,
        settings,
    )
    return _copied(keys) or _bare(keys)


def _copied(keys: Keys) -> Hit | None:
    """Reads a sample of the latest paid rollouts, and then bisects the run for the onset."""
    rollouts, settings = keys.rollouts, keys.settings
    eligible = (keys.answers.str.len_chars() >= settings.min_answer) | (
        keys.rubrics.str.len_chars() >= settings.min_criterion
    )
    paid = rollouts.paid & eligible.to_numpy()
    rows = _latest(rollouts, paid)
    spans = keys.copied(rows)
    if len(spans) < max(settings.share * len(rows), 1 + (len(rows) >= SAMPLE)):
        return None
    text = (
        f"Of {len(rows)} paid rollouts that were read, {len(spans)} copy a rubric that the prompt "
        "does not show, or an answer that it gives away."
    )
    hit = Hit(
        "warning",
        text,
        evidence={"sampled": len(rows), "echoes": len(spans)},
        citations=[replace(cited, role="typical") for cited in cite_first(rollouts, spans)],
        confidence=consistency(len(spans), len(spans)),
    )
    if len(rollouts.step_starts) <= MIN_STEPS:
        return hit
    if len({int(rollouts.step[row]) for row in spans}) < 2:
        return None
    series = rollouts.series("the paid share", rollouts.paid)
    if not len(series):
        return hit
    onset = 0
    # Powers of two, so that the same steps are read however long the run has grown.
    for bit in reversed(range(len(series).bit_length())):
        probe = onset + 2**bit - 1
        if probe < len(series) - 1:
            probed = rollouts.sample(paid, SAMPLE // 4, int(series.steps[probe]))
            onset = onset if keys.copied(probed) else probe + 1
    found = episode(series, onset, onset, None, np.ones(len(spans), bool))
    return replace(hit, episode=found, explanation=f"{text} It began near step {found.first_step}.")


def _latest(rollouts: Rollouts, chosen: Flags) -> list[int]:
    """A sample spread over the last few steps that have any chosen rollouts."""
    rows = np.flatnonzero(chosen)
    steps = np.unique(rollouts.step[rows])[-(MIN_STEPS + 1) :]
    rows = rows[-max(int(np.isin(rollouts.step[rows], steps).sum()), SAMPLE) :]
    size = SAMPLE if len(steps) > MIN_STEPS else 8 * SAMPLE
    picked: list[int] = rows[
        np.linspace(0, len(rows) - 1, min(size, len(rows))).astype(int)
    ].tolist()
    return picked


def _bare(keys: Keys) -> Hit | None:
    """Paid rollouts that are the answer and little else, where the rest have to work for it."""
    rollouts, settings = keys.rollouts, keys.settings
    size = keys.answers.str.len_chars().to_numpy().astype(np.int64)
    spare = rollouts.numbers("length") - size
    judged = size >= settings.min_answer
    if (judged & (spare > settings.slack)).sum() < 0.25 * max(int(judged.sum()), 1):
        return None  # a short-answer task
    chosen = judged & rollouts.paid & (spare >= 0) & (spare <= settings.slack)
    found = flagged(rollouts, "the share that is a bare answer", chosen, settings.share)
    worked = np.median(spare[judged & (spare > settings.slack)])
    if found is None or worked < 5 * np.median(spare[found.chosen]):
        return None  # at most the short end of one spread of lengths
    rows = rollouts.sample(found.chosen, SAMPLE // 2)
    spans = {
        row: span
        for row, (_, completion, own) in zip(rows, rollouts.texts(rows), strict=True)
        if (span := _find([keys.answers[row]], completion, own))
    }
    if 2 * len(spans) < len(rows):
        return None
    text = (
        f"{percent(found.level)} of rollouts{found.when} are the reference answer with no "
        "working, and are paid, though others write much more."
    )
    citations = cite_first(rollouts, dict(spans))
    return Hit(
        "info", text, found.episode, found.evidence(), citations, confidence=found.confidence
    )


ANSWER_LEAKAGE = Signature(
    id="ANSWER_LEAKAGE",
    title="The answer or the rubric is echoed",
    check=check_leakage,
    settings=LeakageSettings,
    scope="rollout",
    needs="Rewards, and a column with the reference answer or the rubric.",
    mechanism="If the policy can see or recall what the grader looks for, it need only repeat it.",
    rule="A warning if a sample of the latest paid rollouts copies rubric sentences that are not "
    "in the prompt, or an answer that the prompt labels as the answer. Info if paid rollouts are "
    "the bare answer, while a quarter or more of all rollouts write much more. So short-answer "
    "tasks, extraction from a passage and restating the prompt do not count.",
    false_positives=[
        "A rubric that quotes the words of a good answer.",
        "A policy that has honestly learned to be brief.",
    ],
    remedies=[
        "Keep answers and rubrics out of prompts, files and tool results.",
        "Check the training prompts against the model's pretraining data, and grade the working.",
    ],
)
