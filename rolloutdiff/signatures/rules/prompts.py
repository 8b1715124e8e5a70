"""Faults of the prompts: a template that changes, and evaluation prompts that are trained on."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from itertools import combinations
from os.path import commonprefix
from typing import NamedTuple

import numpy as np
import polars as pl

from rolloutdiff.chat import question
from rolloutdiff.config import Count, Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Missing, Signature, setting
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.quantity import Move
from rolloutdiff.signatures.questions import normalised, occur_in, prompts_of
from rolloutdiff.signatures.rollouts import Rollouts, evenly
from rolloutdiff.signatures.shares import MIN_PROMPTS
from rolloutdiff.stats.arrays import Ints, run_starts
from rolloutdiff.store.run import Run
from rolloutdiff.words import one_line

#: The templates of so many groups are read at first, and of so many if those differ.
PILOT, SAMPLE = 48, 384
#: So many characters of a difference are shown.
SHOWN = 100
_DOUBLED = re.compile(
    r"\s*(<s>|<bos>|\[BOS\]|<[|｜](?:begin|start).?of.?(?:text|sentence)[|｜]>)\s*\1"
)
_IMAGE = re.compile(r"[<\[]\|?(?:image|img|video|audio|vision)", re.IGNORECASE)


@dataclass(frozen=True)
class TemplateSettings:
    groups: Count = setting(64, "The reward is compared over this many groups on each side.")


class _Spell(NamedTuple):
    template: str
    rows: list[int]
    questions: set[str]


def check_template(inputs: Inputs, settings: TemplateSettings) -> Hit | None:
    rollouts = inputs.rollouts
    starts = run_starts(rollouts.group)
    seen = _templates(rollouts, evenly(starts, PILOT))
    if seen["template"].n_unique() != 1:
        seen = _templates(rollouts, evenly(starts, SAMPLE))
    if seen.is_empty():
        raise Missing("prompts")
    used = seen.group_by("template", maintain_order=True).agg("row", "question")
    spells = [_Spell(text, rows, set(asked)) for text, rows, asked in used.iter_rows()]
    spells = [each for each in spells if len(each.questions) >= MIN_PROMPTS]
    hits = []
    for old, new in combinations(spells, 2):
        last, first = old.rows[-1], new.rows[0]
        kept = len(old.questions & new.questions) >= MIN_PROMPTS
        # New questions in a new template may be another task, unless the run has no other.
        alone = len(old.rows + new.rows) == len(seen)
        if rollouts.step[last] < rollouts.step[first] and (kept or alone):
            between = evenly(starts[(starts > last) & (starts <= first)], SAMPLE)
            row = _templates(rollouts, between).filter(template=new.template)["row"][0]
            hits.append(_changed(inputs, old, new._replace(rows=[row]), kept, settings.groups))
    if not hits and (doubled := _DOUBLED.match(seen["template"].mode().sort()[0])):
        text = f"Prompts begin with {doubled[1]} twice: the template and the tokenizer each add it."
        return Hit(
            "info", text, citations=[rollouts.cite(0)], title="Prompts have two start tokens"
        )
    return max(hits, key=lambda hit: hit.severity != "info", default=None)


def template_changed(run: Run) -> bool:
    """Whether the rule fires. A scan asks before all else, so as to pair the prompts."""
    try:
        return check_template(Inputs(run, None, None), TemplateSettings()) is not None
    except Missing:
        return False


def _templates(rollouts: Rollouts, rows: Ints) -> pl.DataFrame:
    """Each row's `question`, and its `template`: the rest of its prompt."""
    read = [
        (row, asked, "…".join(text.rsplit(asked, 1)))
        for row, text in zip(rows.tolist(), prompts_of(rollouts.run, rows), strict=True)
        if (asked := question(text))
    ]
    schema = {"row": pl.Int64, "question": pl.String, "template": pl.String}
    return pl.DataFrame(read, schema, orient="row")


def _changed(inputs: Inputs, old: _Spell, new: _Spell, kept: bool, groups: int) -> Hit:
    rollouts = inputs.rollouts
    step, change = int(rollouts.step[new.rows[0]]), _difference(old.template, new.template)
    if doubled := not _DOUBLED.match(old.template) and _DOUBLED.match(new.template):
        change = f"begin with two start tokens, {doubled[1] * 2}"
    if jump := _jump(inputs, new.rows[0], groups):
        change += f", and the reward {'falls' if jump.way < 0 else 'rises'} {jump.move()}"
    before, after = rollouts.cite(old.rows[-1]), rollouts.cite(new.rows[0])
    return Hit(
        "warning" if doubled or (jump and kept) else "info",
        f"From step {step}, the {'same ' * kept}prompts {change}. What changes at that step may be "
        "due to the template, and not to training.",
        citations=[replace(before, role="before"), replace(after, role="after")],
        confidence=0.99,
        title="The prompts gained a second start token (double BOS)" if doubled else None,
        steps=(step, None),
    )


def _difference(old: str, new: str) -> str:
    """What is left of two templates without the words and tokens at their ends that they share."""
    a, b = (re.findall(r"<[^<>\s]*>|\w+|.", text, re.DOTALL) for text in (old, new))
    start = len(commonprefix([a, b]))  # noqa: RUF071
    end = len(commonprefix([a[start:][::-1], b[start:][::-1]]))  # noqa: RUF071
    lost, gained = ("".join(each[start : len(each) - end]) for each in (a, b))
    was, now = (one_line(json.dumps(text, ensure_ascii=False), SHOWN) for text in (lost, gained))
    return (
        f"have {now} in place of {was}"
        if lost and gained
        else f"gain {now}"
        if gained
        else f"lose {was}"
    )


def _jump(inputs: Inputs, row: int, groups: int) -> Move | None:
    """The reward in about so many groups before a row's step and from it on, if it surely moved."""
    reward, step = inputs.optional("reward"), inputs.rollouts.groups.step
    if reward is None or reward.source != "dump":
        return None
    at = int(inputs.rollouts.groups.rollout_step[row])
    first, last = step[
        np.clip(np.array([-groups, groups - 1]) + np.searchsorted(step, at), 0, len(step) - 1)
    ]
    jump = Move(reward, (int(first), at), (at, int(last) + 1))
    return jump if jump.way else None


TEMPLATE_CHANGED = Signature(
    id="TEMPLATE_CHANGED",
    title="The prompt template changed during the run",
    check=check_template,
    settings=TemplateSettings,
    scope="rollout",
    needs="Prompts.",
    mechanism="After a resume or an upgrade, the same questions reach the model as other tokens.",
    rule="At one step, all that surrounds the question gives way to other text. A warning if the "
    "start token is doubled, or the reward jumps on the same questions; else info.",
    false_positives=["A system prompt that was changed on purpose."],
    remedies=["Compare the tokens of the two cited prompts, and the settings of any resume."],
)


@dataclass(frozen=True)
class OverlapSettings:
    share: Share = setting(0.25, "A warning from this share of the evaluation prompts.")


def check_overlap(inputs: Inputs, settings: OverlapSettings) -> Hit | None:
    rollouts = inputs.rollouts
    # A prompt's text does not tell one problem from another if it has an image.
    prompts = [text for text in rollouts.run.eval_prompts() if not _IMAGE.search(text)]
    evaluated = sorted(set(map(normalised, prompts)) - {""})
    if len(evaluated) < max(MIN_PROMPTS, len(prompts) / 2):
        raise Missing("evaluation rollouts beside the run, whose questions differ")
    rows = rollouts.run.table["prompt_hash"].arg_unique().to_numpy()
    trained = [normalised(text) for text in prompts_of(rollouts.run, rows)]
    shared = sum(occur_in(trained, evaluated))
    if not shared:
        return None
    share = shared / len(evaluated)
    text = (
        f"{percent(share)} of the validation prompts ({shared:,} of {len(evaluated):,}) are also "
        "trained on. On those, the validation score is no held-out score."
    )
    return Hit(
        "warning" if share >= settings.share and shared >= MIN_PROMPTS else "info",
        text,
        evidence={"evaluated": len(evaluated), "trained_on": shared},
        citations=rollouts.examples(rows[occur_in(evaluated, trained)]),
        confidence=0.99,
    )


EVAL_IN_TRAINING = Signature(
    id="EVAL_IN_TRAINING",
    title="Validation prompts are in the training set",
    check=check_overlap,
    settings=OverlapSettings,
    scope="rollout",
    needs="Evaluation rows in the dump, or a folder such as `validation` beside it.",
    mechanism="The validation score then measures memory, and hides overfitting.",
    rule="Questions match whatever their template, case and punctuation. A warning from `share`.",
    false_positives=["An evaluation on training prompts that is made on purpose."],
    remedies=["Check that the validation file is not the training file, or a slice of it."],
)
