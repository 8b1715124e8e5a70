"""ms-swift's `completions.jsonl`, where a line is a whole batch as parallel lists."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from rolloutdiff.readers.files import Source
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.formats.trl import Trl
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.rows import DERIVED

_TOTAL = DERIVED + "total"


class Swift(Trl):
    name = "ms-swift"
    columns: ClassVar[Columns] = {
        "step": ["step", "gen_step"],
        "prompt": ["prompt"],
        "completion": ["completion"],
        "advantage": ["advantages"],
        "reward": [_TOTAL],
    }
    names_give_steps = False
    prompts_vary = True
    overwrites_steps = False

    def recognises(self, source: Source, record: Record) -> bool:
        if not has_keys(record, "prompt", "completion"):
            return False
        one_a_line = record.keys() == {"gen_step", "prompt", "completion", "reward"}
        return one_a_line or isinstance(record.get("step", record.get("gen_step")), list)

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Lists of unequal length cannot be lined up, so their values are not trusted."""
        if not isinstance(record.get("step", record.get("gen_step")), list):
            if "reward" in record and columns["reward"] == [_TOTAL]:
                record[_TOTAL] = record.pop("reward")
            return (record,)
        completions = record.get("completion")
        if not isinstance(completions, list):
            raise UnreadableError("the batch has no list of completions")
        lists = {key: value for key, value in record.items() if isinstance(value, list)}
        for key in [key for key, value in lists.items() if len(value) != len(completions)]:
            if key in ("step", "gen_step", "prompt"):
                raise UnreadableError(
                    f"{key!r} has {len(lists[key])} values for {len(completions)} completions"
                )
            log.remark(
                f"In {{rows}}, {key!r} counts as missing: its list is not as long as that of the "
                "completions, so its values may lie beside the wrong ones.",
                len(completions),
            )
            del lists[key]
        return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
