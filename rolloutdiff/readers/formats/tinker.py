"""tinker-cookbook's rollout summaries, which hold whatever text the environment logged."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

from rolloutdiff.readers.files import natural_order
from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.lookalikes import USUAL_NAMES
from rolloutdiff.readers.messages import Message
from rolloutdiff.readers.paths import Place, locate, stem
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_dict, as_list, dig, to_text

_CALL = re.compile(r"(?P<name>[^(]*)\((?P<arguments>.*)\)", re.DOTALL)


class Tinker(Format):
    name = "tinker"
    known_by = ("group_idx", "traj_idx", "total_reward", "steps")
    columns: ClassVar[Columns] = {
        "step": ["iteration"],
        "prompt": ["prompt"],
        "completion": ["completion"],
        "problem_id": ["example_id"],
        "group_key": ["group_idx"],
        "reward": ["total_reward"],
    }
    without_text = (
        "Have the environment put `prompt` and `response` in each step's `logs`. Text under "
        "another key is read with --map completion=steps.0.logs.KEY"
    )

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        steps = as_list(record.get("steps"))
        logs = [as_dict(dig(step, "logs")) for step in steps]
        metrics = as_dict(dig(steps, -1, "metrics")) | as_dict(
            record.pop("trajectory_metrics", None)
        )
        texts = {
            "prompt": _logged(logs[0], USUAL_NAMES["prompt"]) if logs else None,
            "completion": [message for each in logs for message in _messages(each)],
            "example_id": dig(logs, -1, "example_id"),
        }
        return (metrics | texts | record,)

    def locate(self, name: str) -> Place:
        return replace(locate(name), split="eval" if stem(name).startswith("eval") else "train")


def _logged(logs: Record, names: list[str]) -> Any:
    return next((logs[name] for name in names if isinstance(logs.get(name), str)), None)


def _messages(logs: Record) -> Iterator[Message]:
    """One step's turn, as the stock tool environment logs it, and the results of its calls."""
    keys = sorted(logs, key=natural_order)
    written = [to_text(logs[key]) or "" for key in keys if re.fullmatch(r"tool_call_\d+", key)]
    calls = [call.groupdict() if (call := _CALL.fullmatch(t)) else {"name": t} for t in written]
    said = _logged(logs, ["assistant_content", *USUAL_NAMES["completion"]])
    yield {"role": "assistant", "content": said, "tool_calls": calls}
    for key in keys:
        if result := re.fullmatch(r"tool_result_(\d+)", key):
            yield {"role": "tool", "name": dig(calls, result[1], "name"), "content": logs[key]}
    if "parse_errors" in logs:
        yield {"role": "tool", "content": logs["parse_errors"]}
