"""The table of sampled trajectories that SkyRL sends to Weights & Biases."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import ClassVar

from rolloutdiff.readers.files import DumpFile, uncompressed_name
from rolloutdiff.readers.formats.base import Columns, Format, has_keys
from rolloutdiff.readers.formats.wandb import TABLE_SUFFIX
from rolloutdiff.readers.messages import as_given
from rolloutdiff.readers.paths import Place, locate
from rolloutdiff.readers.plan import Log, Record
from rolloutdiff.readers.values import number_or_none, to_text

_HEADER = re.compile(r"(?:\A|\n\n)\[(SYSTEM|USER|ASSISTANT|TOOL|USER/TOOL)\]\n")


class SkyRlWandb(Format):
    name = "skyrl-wandb"
    columns: ClassVar[Columns] = {"step": ["step"], "messages": ["messages"], "reward": ["reward"]}

    def recognises(self, source: DumpFile, record: Record) -> bool:
        text = record.get("trajectory")
        tabled = has_keys(record, "step", "reward", "num_turns")
        return tabled and isinstance(text, str) and _HEADER.match(text) is not None

    def expand(self, record: Record, columns: Columns, log: Log) -> Iterable[Record]:
        """Assistant turns beyond `num_turns` are examples in the prompt."""
        _, *pieces = _HEADER.split(to_text(record.pop("trajectory", None)) or "")
        headers = pieces[::2]
        messages = [
            {"role": header.lower().rpartition("/")[2], "content": text}
            for header, text in zip(headers, pieces[1::2], strict=True)
        ]
        replies = [n for n, header in enumerate(headers) if header == "ASSISTANT"]
        turns = int(number_or_none(record.get("num_turns")) or 0)
        first = replies[-turns] if 0 < turns < len(replies) else 0
        if first and headers[first - 1] != "USER":
            first = 0
        return (record | {"messages": as_given(messages[:first]) + messages[first:]},)

    def locate(self, name: str) -> Place:
        """The number in the name counts W&B's log calls, not training steps."""
        table = TABLE_SUFFIX.sub("_*", uncompressed_name(name))
        return Place(table, split=locate(table.rpartition("/")[2] + ".json").split)

    def choose(self, places: dict[DumpFile, Place], notes: list[str]) -> dict[DumpFile, Place]:
        """Each table repeats all earlier rows, so the largest holds everything."""
        largest = {places[s].run: s for s in sorted(places, key=lambda source: source.size)}
        if len(largest) < len(places):
            notes.append("Each table repeats the rows of those before it, so the last was read.")
        notes.append(
            "SkyRL logs a few rollouts a step, always with the best and the worst, so extremes "
            "may be commoner here than in the run."
        )
        return {source: places[source] for source in largest.values()}
