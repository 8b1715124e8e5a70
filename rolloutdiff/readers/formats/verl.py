"""verl's `rollout_data_dir` and `validation_data_dir`, from the classic and the V1 trainer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

import polars as pl

from rolloutdiff.readers.containers import FILE_ERRORS
from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.plan import Log, Numbered, Part, Plan, Record
from rolloutdiff.readers.values import number_or_none, to_text
from rolloutdiff.schema import META_PREFIX

_UID = re.compile(r"(.+)_([0-9]{1,9})_([0-9]{1,9})")
_GROUP = DERIVED + "group"
_OWN_REWARD, _OVERLONG, _ACCURACY = (
    META_PREFIX + key for key in ("reward", "overlong_reward", "acc")
)
#: verl keeps scores in single precision.
_ROUNDING = 1e-4

#: A rollout's outputs so far: (output index, line, record).
_Outputs = list[tuple[int, int, Record]]


class Verl(Format):
    name = "verl"
    known_by = ("input", "output", "score", "step")
    columns: ClassVar[Columns] = {
        "step": ["step"],
        "prompt": ["input"],
        "completion": ["output"],
        "reward": ["score"],
        "advantage": ["advantage"],
        "problem_id": USUAL_NAMES["problem_id"],
        "group_key": [_GROUP, "group_id"],
    }
    names_give_steps = True
    guesses_ids = True

    def is_evaluation(self, first: Sequence[Record], last: Sequence[Record]) -> bool:
        """Validation adds the total as `reward`, and only it has a step 0."""
        records = [*first, *last]
        if not records or any(record.get("reward") in (None, "") for record in records):
            return False
        pairs = [
            [number_or_none(record.get(key)) for key in ("reward", "score")] for record in records
        ]
        scores = pl.DataFrame(pairs, dict.fromkeys("ab", pl.Float64), orient="row")
        return str(records[0].get("step")) == "0" or _agree(scores["a"], scores["b"])

    def amend(self, table: pl.DataFrame, plan: Plan, notes: list[str]) -> pl.DataFrame:
        """Keys that a reward function returns overwrite the dump's own, or stand beside them."""
        if "reward" in plan.spec.mapped:
            return table
        return _with_validation(_with_overlong_penalty(table, notes), notes)

    def can_cut(self, record: Record) -> bool:
        return not _UID.fullmatch(str(record.get("uid")))

    def rollouts(self, part: Part, columns: Columns, log: Log) -> Iterator[Numbered]:
        """V1 rows wait until their step ends, since one rollout may have several."""
        waiting: dict[tuple[str, str], _Outputs] = {}
        step = None
        try:
            for row, record in super().rollouts(part, columns, log):
                uid = record.get("uid")
                if not isinstance(uid, str):
                    yield row, record
                elif uid.startswith("pad") and not record.get("input") and not record.get("output"):
                    log.remark("Left out {rows} that verl added as padding.")
                elif match := _UID.fullmatch(uid):
                    if record.get("step") != step:
                        yield from _merged(waiting, log)
                        step = record.get("step")
                    record[_GROUP] = match[1]
                    waiting.setdefault((match[1], match[2]), []).append(
                        (int(match[3]), row, record)
                    )
                else:
                    yield row, {**record, _GROUP: uid}
        except FILE_ERRORS:
            yield from _merged(waiting, log)
            raise
        yield from _merged(waiting, log)


def _numbers(table: pl.DataFrame, name: str) -> pl.Series | None:
    return (
        table[name].cast(pl.Float64) if name in table and table[name].dtype.is_numeric() else None
    )


def _agree(one: pl.Series, other: pl.Series) -> bool:
    """Whether two scores are mostly equal where either is not 0. A penalty may part the rest."""
    equal = ((one - other).abs() < _ROUNDING).filter((one != 0) | (other != 0)).drop_nulls()
    return 2 * equal.sum() >= len(equal)


def _with_overlong_penalty(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Under DAPO, a function's own `score` replaces the total, which also has the penalty.

    A function that returns a bare number leaves the total in place, and is logged as `acc`. V1,
    whose rows have a group, always logs the total.
    """
    penalty, bare = _numbers(table, _OVERLONG), _numbers(table, _ACCURACY)
    if penalty is None or not (penalty != 0).any() or table["group_key"].count():
        return table
    if bare is not None and ((bare + penalty - table["reward"]).abs() < _ROUNDING).all():
        return table
    notes.append("The reward is score + overlong_reward: `score` lacks DAPO's overlong penalty.")
    total = (table["reward"] + penalty.fill_null(0.0)).round(12)
    return table.with_columns(table["reward"].alias(META_PREFIX + "score"), reward=total)


def _with_validation(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Validation adds the total as `reward`. In training, a key of that name is a function's."""
    own = _numbers(table, _OWN_REWARD)
    if own is None:
        return table
    steps = table["step"].drop_nulls().unique().sort()
    every_step = len(steps) > 2 and (steps.diff().drop_nulls() == 1).all() and not own.null_count()
    marks_validation = not every_step and _agree(own, table["reward"])
    unsaid = table["split"].is_null() & (table["step"].eq_missing(0) | marks_validation)
    validation = own.is_not_null() & (table["split"].eq_missing("eval") | unsaid)
    table = table.with_columns(
        split=pl.when(validation).then(pl.lit("eval")).otherwise("split"),
        reward=own.zip_with(validation, table["reward"]),
    )
    if own.filter(~validation).count() == 0:
        return table.drop(_OWN_REWARD)
    notes.append(
        "The reward is `score`. In training rows, `reward` is only a key that the reward function "
        "returned; --map reward=reward takes it."
    )
    return table


def _merged(waiting: dict[tuple[str, str], _Outputs], log: Log) -> Iterator[Numbered]:
    """One record a rollout: its first prompt, all its outputs, and its last score."""
    for outputs in waiting.values():
        outputs.sort(key=lambda output: output[:2])
        _, row, first = outputs[0]
        if len({index for index, _, _ in outputs}) == 1:
            yield from ((line, record) for _, line, record in outputs)
            continue
        log.remark(
            "{rows} held further outputs of an agent loop, and joined their rollout.",
            len(outputs) - 1,
        )
        text = "\n\n".join(to_text(record.get("output")) or "" for _, _, record in outputs)
        yield row, {**outputs[-1][2], "input": first.get("input"), "output": text}
    waiting.clear()
