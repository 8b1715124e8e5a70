"""A behaviour: a name, and which rollouts have it or how much of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rolloutdiff.analysis.core.data import RunData, having
from rolloutdiff.analysis.results import Member
from rolloutdiff.features.naming import kind
from rolloutdiff.stats.arrays import Bools, Floats, Window


@dataclass(frozen=True)
class Change:
    """A feature or measure that differs in some periods from the rest."""

    name: str
    p_value: float
    z: float
    window: Window = (1, 2)
    #: The one environment that shows it, if the run as a whole does not.
    within: int | None = None


@dataclass(frozen=True)
class Behaviour:
    """Events, early warnings, tracked behaviours and those that are there from the start differ
    only in how they were found."""

    #: The lead comes first.
    members: list[Member]
    #: For each rollout, whether it has any defining feature; or the values of a measure.
    values: Floats | Bools
    #: Set if it changed.
    change: Change | None = None

    @classmethod
    def of(
        cls, data: RunData, members: Sequence[Member], change: Change | None = None
    ) -> Behaviour:
        """The members of a family that leads define it too."""
        lead = members[0].name
        entry = data.run.glossary.added.get(lead)
        if entry and kind(lead) == "family":
            others = [member for member in members[1:] if member.name not in entry.parts]
            members = [
                members[0],
                *(Member(part, role="defining") for part in entry.parts),
                *others,
            ]
        values = data.measures.get(lead)
        defining = (member.name for member in members if member.role == "defining")
        return cls(list(members), having(data.run, defining) if values is None else values, change)

    @classmethod
    def named(cls, data: RunData, names: Sequence[str], change: Change | None = None) -> Behaviour:
        """One measure, or any of some features."""
        return cls.of(data, [Member(name, role="defining") for name in names], change)

    @property
    def lead(self) -> str:
        return self.members[0].name

    @property
    def is_feature(self) -> bool:
        return bool(self.values.dtype == bool)

    @property
    def core(self) -> list[str]:
        return [member.name for member in self.members if member.role != "side_effect"]
