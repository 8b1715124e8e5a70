"""NeMo-RL's `train_data_step<N>.jsonl` and `val_data_step<N>.jsonl`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import Any, ClassVar

from rolloutdiff.readers.formats.base import Columns, Format
from rolloutdiff.readers.messages import is_conversation
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import as_list, dig


class NemoRl(Format):
    name = "nemo-rl"
    known_by = ("content", "rewards", "idx")
    columns: ClassVar[Columns] = {
        "messages": ["content"],
        "reward": ["filtered_rewards", "rewards"],
        "advantage": ["advantages"],
    }
    adjacent_groups = True
    without_text = "With NeMo Gym, NeMo-RL logs only token ids. Point at the Gym's own responses."

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        rollout = {key: _unwrapped(value) for key, value in record.items() if key != "idx"}
        mask = as_list(rollout.get("token_loss_mask"))
        if isinstance(rollout.get("advantages"), list):
            trained = mask.index(1) if 1 in mask else -1
            rollout["advantages"] = dig(rollout["advantages"], trained)
        content = rollout.get("content")
        if content is not None and not is_conversation(content):
            turns = sum(1 for trained, _ in groupby(mask) if trained)
            rollout["content"] = _with_roles(as_list(content) or [content], turns)
        return (rollout,)


def _unwrapped(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _with_roles(texts: list[Any], turns: int) -> list[Record]:
    """After the prompt, the policy and the environment take turns, and the environment ends.

    `turns` is how often the policy spoke, by the loss mask; 0 if that is unknown.
    """
    opening = min(len(texts) - 1, max(1, len(texts) - 2 * turns) if turns else 1)
    return [
        {"role": "user" if n < opening or (n - opening) % 2 else "assistant", "content": text}
        for n, text in enumerate(texts)
    ]
