"""tinker-cookbook's rollout summaries, which hold text only if the environment logged some."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from rolloutdiff.readers.files import Source
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.paths import Place, locate, stem
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict


class Tinker(Format):
    name = "tinker"
    columns: ClassVar[Columns] = {
        "step": ["iteration"],
        "group_key": ["group_idx"],
        "reward": ["total_reward"],
    }
    without_text = (
        "tinker-cookbook's rollout summaries hold no text, so there is no behaviour to find. Have "
        "the environment put the prompt and the response in each step's `logs`, then name them: "
        "--map prompt=steps.0.logs.prompt --map completion=steps.0.logs.response"
    )

    def recognises(self, source: Source, record: Record) -> bool:
        return has_keys(record, "group_idx", "traj_idx", "total_reward", "steps")

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        metrics = as_dict(record.pop("trajectory_metrics", None))
        return (metrics | record,)

    def locate(self, name: str) -> Place:
        return replace(locate(name), split="eval" if stem(name).startswith("eval") else "train")
