"""ms-swift's `completions.jsonl`, where a line is a whole batch as parallel lists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import ClassVar

from rolloutdiff.chat import policy_turn_starts, template_messages
from rolloutdiff.readers.continuations import Turn, find_chains
from rolloutdiff.readers.fields import DERIVED
from rolloutdiff.readers.files import DumpFile
from rolloutdiff.readers.formats.base import Columns, has_keys
from rolloutdiff.readers.formats.trl import Trl
from rolloutdiff.readers.limits import UnreadableError
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import number_or_none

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

    def recognises(self, source: DumpFile, record: Record) -> bool:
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
                "completions (first in {line}), so its values may lie beside the wrong ones.",
                len(completions),
            )
            del lists[key]
        rows = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        if all(isinstance(row.get(key), str) for row in rows for key in ("prompt", "completion")):
            return _with_earlier_turns(rows, log)
        return rows


def _with_earlier_turns(rows: list[Record], log: Log) -> list[Record]:
    """ms-swift logs only the last turn as the completion, and those before it inside the prompt.

    `num_turns` says how many are the policy's. Without it, they start at the first assistant turn
    in which rows differ that agreed until then, as siblings do and worked examples do not.
    """
    starts = [policy_turn_starts(row["prompt"]) for row in rows]
    if all(len(each) < 2 for each in starts):
        return rows
    chains = find_chains([Turn(None, row["prompt"], row["completion"]) for row in rows])
    continued = {position for chain in chains for position in chain[:-1]}
    replies: defaultdict[str, set[str]] = defaultdict(set)
    for row, places in zip(rows, starts, strict=True):
        whole = row["prompt"] + row["completion"]
        for start in places:
            turn = template_messages(whole[start:], "assistant")[:1]
            replies[whole[:start]].add(repr(turn))
    rollouts = []
    for position, (row, places) in enumerate(zip(rows, starts, strict=True)):
        prompt, turns = row["prompt"], int(number_or_none(row.get("num_turns")) or 0)
        differing = [start for start in places if len(replies[prompt[:start]]) > 1]
        own = places[-turns:] if turns else differing
        if position in continued:
            log.remark("Left out {rows} whose turn is logged again in a later row's prompt.")
        elif own and own[0] < places[-1]:
            log.remark("In {rows}, the policy's earlier turns were moved out of the prompt.")
            earlier = template_messages(prompt[own[0] : places[-1]], "assistant")
            last = {"role": "assistant", "content": row["completion"]}
            opening = prompt[: own[0]] + prompt[places[-1] :]
            rollouts.append(row | {"prompt": opening, "completion": [*earlier, last]})
        else:
            rollouts.append(row)
    return rollouts
