"""What has been told of a run, kept so that it counts for no other run at the same path."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from rolloutdiff.analysis.live.ledger import Ledger
from rolloutdiff.analysis.live.notices import Notice

#: How many rollouts of all steps, and how many more of the last, stand for a run.
_SAMPLED, _SAMPLED_LAST = 128, 32


@dataclass(frozen=True)
class Sample:
    """Some rollouts of a run as it once was. Their ids depend on their text."""

    steps: list[int]
    ids: list[str]

    @classmethod
    def of(cls, table: pl.DataFrame) -> Sample:
        rows = table.select("step", "rollout_id")
        last = rows.filter(pl.col("step") == pl.col("step").max())
        parts = (
            rows.bottom_k(_SAMPLED, by="rollout_id"),
            last.bottom_k(_SAMPLED_LAST, by="rollout_id"),
        )
        return cls(*(column.to_list() for column in pl.concat(parts)))

    def is_of(self, table: pl.DataFrame) -> bool:
        """Whether the run has these rollouts at the steps that both have, and there are some.

        Other steps say nothing: a reader may be behind, and a trainer may delete its old files.
        """
        own = pl.DataFrame({"step": self.steps, "rollout_id": self.ids})
        shared = own.filter(pl.col("step").is_in(table["step"].unique().implode()))["rollout_id"]
        found = table["rollout_id"].is_in(shared.implode()).sum()
        return 0 < found == shared.n_unique()


@dataclass
class Told:
    """Each notice that was given, with the run that it was given of."""

    entries: list[tuple[Notice, Sample]] = field(default_factory=list)

    def of_run(self, table: pl.DataFrame) -> list[Notice]:
        """Those that still count. The rollouts behind the others have been replaced."""
        return [notice for notice, sample in self.entries if sample.is_of(table)]

    def add(self, notice: Notice, table: pl.DataFrame) -> None:
        self.entries.append((notice, Sample.of(table)))


def news(notices: Iterable[Notice], earlier: Iterable[Notice]) -> Iterator[Notice]:
    """Those that add to the `earlier` ones, with the status that they have after them."""
    ledger = Ledger()
    for notice in earlier:
        ledger.news([notice])
    for notice in notices:
        yield from ledger.news([notice])
