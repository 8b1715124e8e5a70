"""The weights that the user typed with `--reward-weights`."""

from __future__ import annotations

import math

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, own_name
from rolloutdiff.words import count

#: Column of the table -> its weight, or None if that is unknown.
Weights = dict[str, float | None]


def parse_weights(typed: str, candidates: list[str], kind: Format) -> Weights:
    own = [own_name(column) for column in candidates]
    items = [item.strip() for item in typed.strip("[] ").split(",") if item.strip()]
    if not items or len({"=" in item for item in items}) > 1:
        raise UsageError(f"--reward-weights {typed!r}: write 1,0.5 or name=1,other=0.5.")
    if "=" not in items[0]:
        declared = [name for name in candidates if name.startswith(COMPONENT_PREFIX)]
        columns = declared or candidates
        # Extra columns come after the reward functions, but a single weight is more likely a slip.
        extras = kind.columns_are_rewards and 1 < len(items) < len(columns)
        if len(items) != len(columns) and not extras:
            raise UsageError(
                f"--reward-weights has {count(len(items), 'weight')}, and the columns of numbers "
                f"are: {some(map(own_name, columns), 20) or 'none'}. "
                "Give one for each, or name them: NAME=1."
            )
        return {column: _weight(item) for column, item in zip(columns, items, strict=False)}
    weights: Weights = {}
    for item in items:
        name, _, weight = (piece.strip() for piece in item.rpartition("="))
        spellings = (
            COMPONENT_PREFIX + name,
            META_PREFIX + name,
            name,
            META_PREFIX + COMPONENT_PREFIX + name,
        )
        column = next((spelling for spelling in spellings if spelling in candidates), None)
        if column is None:
            raise UsageError(
                f"--reward-weights: no column of numbers is called {name!r}. {suggest(name, own)}"
            )
        weights[column] = _weight(weight)
    return weights


def _weight(text: str) -> float:
    try:
        if math.isfinite(weight := float(text)):
            return weight
    except ValueError:
        pass
    raise UsageError(
        f"--reward-weights: {text!r} is not a number. Write 1,0.5 or name=1,other=0.5."
    )
