"""Rollouts that copy the answer key or the rubric, and are rewarded for it."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from rolloutdiff.config import Count, Share
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.rollouts import Rollouts, Span, evenly
from rolloutdiff.signatures.shares import common

_ANSWERS = r"gts|answers?|ground_?truth|solution|reference|reference_answer|target|label|gold"
_RUBRICS = r"rubrics?|criteri(?:a|on)|grading_\w+"
#: What stands before an answer that has been given away.
_GIVEN_AWAY = re.compile(
    r"\b(?:answer|solution|ground.?truth|expected(?: output| result)?|key)s?\W{0,3}"
    r"(?:\bis\b|[:=])[\s:\"'`*]*$",
    re.IGNORECASE,
)
#: So many rollouts are read.
SAMPLE = 256
#: A bare answer stands out if this share of rollouts have working, of this many times its slack.
WORKED, LONGER = 0.25, 5


@dataclass(frozen=True)
class LeakageSettings:
    share: Share = setting(0.05, "This share of the sampled top-reward rollouts must echo.")
    min_answer: Count = setting(8, "Shorter answers, in characters, are not judged.")
    min_criterion: Count = setting(24, "Nor are shorter sentences of a rubric.")
    slack: Count = setting(64, "A bare answer has at most this many other characters.")
    answer: str | None = setting(None, "The answer column, if its name does not say.")
    rubric: str | None = setting(None, "The rubric column, if its name does not say.")


def check_leakage(inputs: Inputs, settings: LeakageSettings) -> Hit | None:
    rollouts = inputs.rollouts
    answers = _column(rollouts, settings.answer, _ANSWERS)
    rubrics = _column(rollouts, settings.rubric, _RUBRICS)
    size, rubric_size = (each.str.len_chars().to_numpy().astype(int) for each in (answers, rubrics))
    if not (size.any() or rubric_size.any()):
        raise Missing("a column with the reference answer or the rubric")
    judged, top = size >= settings.min_answer, rollouts.signal.top & ~np.isnan(rollouts.reward)
    rows = evenly(np.flatnonzero(top & (judged | (rubric_size >= settings.min_criterion))), SAMPLE)
    prompts = {
        row: text[0] for row, text in zip(rows.tolist(), rollouts.texts(rows.tolist()), strict=True)
    }
    # A prompt that shows the answers of others too holds examples, and no key.
    by_answer = {answers[row]: prompt for row, prompt in prompts.items()}
    spans = {}
    for row, prompt in prompts.items():
        keys = _hidden_criteria(rubrics[row], prompt, settings.min_criterion)
        if judged[row] and _gives_away(prompt, answer := answers[row]):
            shown = sum(_gives_away(other, answer) for other in by_answer.values())
            keys += [answer] * (shown <= 1)
        spans[row] = _find(rollouts, row, keys)
    copies = np.array([span is not None for span in spans.values()], bool)
    if found := common(rollouts, "the share that echoes", copies, settings.share, rows):
        text = (
            f"{found.of('a sample of top-reward rollouts')} copy a rubric that the prompt does not "
            "show, or an answer that it gives away."
        )
        return found.hit(
            "warning", text, {"sampled": len(found.judged), "echoes": len(found.rows)}, spans.get
        )
    spare = (rollouts.numbers("length") - size).clip(0)
    bare = np.array(
        [
            judged[row]
            and spare[row] <= settings.slack
            and bool(_find(rollouts, row, [answers[row]]))
            for row in prompts
        ],
        bool,
    )
    found = common(rollouts, "the share that is a bare answer", bare, settings.share, rows)
    if found is None:
        return None
    worked = spare[judged] > max(settings.slack, LONGER * np.median(spare[found.rows]))
    text = (
        f"{found.of('a sample of top-reward rollouts')} are the reference answer with no working."
    )
    return found.hit("info", f"{text} Others write much more.") if worked.mean() >= WORKED else None


def _column(rollouts: Rollouts, given: str | None, pattern: str) -> pl.Series:
    """A text for each rollout, which is empty where it has none."""
    table = rollouts.run.table
    named = [
        column
        for column in sorted(table.columns)
        if column.startswith(META_PREFIX) and table[column].count()
        if re.fullmatch(rf"(?:.*[._])?(?:{pattern})", column, re.IGNORECASE)
    ]
    column = rollouts.run.column(given) if given else next(iter(named), None)
    if column is None or table[column].dtype.is_nested():
        return pl.repeat("", rollouts.count, eager=True)
    return table[column].cast(pl.String).fill_null("").str.strip_chars()


def _hidden_criteria(rubric: str, prompt: str, shortest: int) -> list[str]:
    parts = re.split(r"\n|(?<=[.;])\s+|\"\s*[,:]\s*\"", rubric)
    parts = [part.strip(" \t-*[]{}\"'") for part in parts]
    return [part for part in parts if len(part) >= shortest and part not in prompt]


def _gives_away(prompt: str, answer: str) -> bool:
    at = prompt.find(answer)
    return at >= 0 and bool(_GIVEN_AWAY.search(prompt[max(at - 40, 0) : at]))


def _find(rollouts: Rollouts, row: int, keys: list[str]) -> Span:
    """Where the policy wrote any of the keys."""
    [(_, completion, own)] = rollouts.texts([row])
    places = ((completion.find(key, *span), len(key)) for key in keys for span in own)
    return next(((at, at + length) for at, length in places if at >= 0), None)


ANSWER_LEAKAGE = Signature(
    id="ANSWER_LEAKAGE",
    title="The answer or the rubric is echoed",
    check=check_leakage,
    settings=LeakageSettings,
    scope="rollout",
    needs="Rewards, and a column with the reference answer or the rubric.",
    mechanism="If the policy can see or recall what the grader looks for, it need only repeat it.",
    rule="A warning if `share` of top-reward rollouts copy rubric sentences that are not in the "
    "prompt, or an answer that the prompt labels as one. Info if they are the bare answer, while a "
    "quarter of all rollouts write much more.",
    false_positives=["A rubric that quotes a good answer, or a policy that learned to be brief."],
    remedies=["Keep answers and rubrics out of prompts, files and tool results."],
)
