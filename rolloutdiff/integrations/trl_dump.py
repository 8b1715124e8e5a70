"""One training run's completions and metrics, written as the callback takes them from TRL.

TRL's own `completions/` will not do: it keeps an earlier run's files, RLOO writes none, and
switching it on also uploads every rollout to the trainer's loggers.
"""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

#: In the trainer's output folder. `push_to_hub` leaves out names that start with an underscore, and
#: no reader takes a hidden folder for a part of the dump around it.
HOME = "_rolloutdiff/.runs"
#: In a checkpoint. It names the dump that holds the steps up to there.
_ORIGIN = "rolloutdiff-run.txt"


class TrainingDump:
    def __init__(self, output: str, is_shared: bool) -> None:
        """If `is_shared`, each step also goes where TRL would put it, for `rolloutdiff scan`."""
        self._output, self._is_shared = Path(output).absolute(), is_shared
        self.home = self._output / HOME
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        self.folder = self.home / f"run-{uuid.uuid4().hex[:12]}"
        (self.folder / "completions").mkdir(parents=True)

    def resume(self, checkpoint: str, step: int, history: Sequence[Mapping[str, Any]]) -> None:
        """Takes over the steps that led to a checkpoint, and none that came after it."""
        origin = Path(checkpoint, _ORIGIN)
        if not origin.is_file():
            return
        earlier = Path(checkpoint).parent / HOME / Path(origin.read_text().strip()).name
        for file in (earlier / "completions").glob("completions_*.parquet"):
            if int(file.stem.rpartition("_")[2]) <= step:
                _link(file, self.folder / "completions" / file.name)
        for logs in history:
            self.add_metrics(logs["step"], logs)

    def mark_checkpoint(self, step: int) -> None:
        checkpoint = self._output / f"checkpoint-{step}"
        if checkpoint.is_dir():
            (checkpoint / _ORIGIN).write_text(self.folder.name + "\n")

    def add_step(self, step: int, logs: Mapping[str, Any]) -> None:
        """`logs` is the trainer's buffer of its latest batch. The columns are TRL's."""
        columns = {
            "step": [step] * len(logs["prompt"]),
            "prompt": logs["prompt"],
            "completion": logs["completion"],
            **logs["rewards"],
            **logs.get("extra", {}),
            "advantage": logs["advantages"],
        }
        size = len(logs["prompt"])
        table = pa.table({name: _array(own) for name, own in columns.items() if len(own) == size})
        for folder in (self.folder, *[self._output] * self._is_shared):
            target = folder / "completions" / f"completions_{step:05d}.parquet"
            target.parent.mkdir(exist_ok=True)
            pq.write_table(table, draft := target.with_name(f".{target.name}"))
            draft.replace(target)

    def add_metrics(self, step: int, logs: Mapping[str, Any]) -> None:
        own = {
            name: value
            for name, value in logs.items()
            if isinstance(value, int | float) and not name.startswith("rolloutdiff/")
        }
        with open(self.folder / "metrics.jsonl", "a", encoding="utf-8") as file:
            file.write(json.dumps(own | {"step": step}) + "\n")


def _array(values: Sequence[Any]) -> pa.Array:
    """Messages, and columns of mixed types, become JSON. An image in a message becomes null."""
    values = list(values)
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str} or kinds <= {int, float} or kinds == {bool}:
        return pa.array(values)
    texts = pa.array([json.dumps(each, default=_plain) for each in values])
    return pa.ExtensionArray.from_storage(pa.json_(), texts)


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else None


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # not every file system has links
        shutil.copyfile(source, target)
