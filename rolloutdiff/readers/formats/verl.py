"""verl's `rollout_data_dir` and `validation_data_dir`, from the classic and the V1 trainer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import ClassVar

from rolloutdiff.readers.files import Source
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.formats.generic import USUAL_NAMES
from rolloutdiff.readers.plan import Log, Numbered, Part, Record
from rolloutdiff.readers.rows import DERIVED
from rolloutdiff.readers.values import to_text

_UID = re.compile(r"(.+)_([0-9]{1,9})_([0-9]{1,9})")
_GROUP, _SPLIT = DERIVED + "group", DERIVED + "split"

#: A rollout's outputs so far: (output index, line, record).
_Outputs = list[tuple[int, int, Record]]


class Verl(Format):
    name = "verl"
    columns: ClassVar[Columns] = {
        "step": ["step"],
        "prompt": ["input"],
        "completion": ["output"],
        "reward": ["reward", "score"],
        "advantage": ["advantage"],
        "problem_id": USUAL_NAMES["problem_id"],
        "group_key": [_GROUP, "group_id"],
        "split": [_SPLIT],
    }
    names_give_steps = True
    guesses_ids = True

    def recognises(self, source: Source, record: Record) -> bool:
        return has_keys(record, "input", "output", "score", "step")

    def split_of(self, record: Record) -> str | None:
        """Only validation adds `reward`."""
        return None if record.get("reward") in (None, "") else "eval"

    def can_cut(self, record: Record) -> bool:
        return not _UID.fullmatch(str(record.get("uid")))

    def rollouts(self, part: Part, columns: Columns, log: Log) -> Iterator[Numbered]:
        """V1 rows wait until their step ends, since one rollout may have several."""
        waiting: dict[tuple[str, str], _Outputs] = {}
        step = None
        try:
            for row, record in super().rollouts(part, columns, log):
                record[_SPLIT] = part.split or self.split_of(record)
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
        except (OSError, EOFError):
            yield from _merged(waiting, log)
            raise
        yield from _merged(waiting, log)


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
