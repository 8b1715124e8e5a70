"""A scanned run, with the behaviours by which its rollouts and prompts can be listed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from rolloutdiff.analysis.results import EarlyWarning, Event, ScanResult, Standing, Tracked
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.features.glossary import Glossary
from rolloutdiff.features.naming import is_feature, kind
from rolloutdiff.signatures.gold import read_gold
from rolloutdiff.stats.arrays import Bools, Floats
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.run import Run

if TYPE_CHECKING:
    from rolloutdiff.analysis.core.data import RunData
    from rolloutdiff.signatures.gold import Gold

Found = Event | EarlyWarning | Standing | Tracked
#: So many masks of rollouts are kept.
_KEPT = 200


@dataclass(frozen=True)
class Named:
    """A behaviour by its name, apart from the rollouts that have it."""

    #: An event's id, `track:NAME`, or another name that stays as the run grows.
    key: str
    #: What a rollout with it does.
    title: str
    #: A rollout has it if it has any of these. There are none if it is a measure.
    features: tuple[str, ...]
    #: What the scan said of it, if anything.
    found: Found | None = None

    @classmethod
    def of(cls, found: Found, glossary: Glossary) -> Named:
        features = defining_features(found)
        # The title of an event that fell says that it stopped.
        fell = isinstance(found, Event) and found.peak < found.before
        if isinstance(found, Tracked) or (features and fell):
            return cls(key_of(found), title_of(features, glossary), features, found)
        return cls(key_of(found), found.title, features, found)

    @property
    def event(self) -> Event | None:
        found = self.found.event if isinstance(self.found, Tracked) else self.found
        return found if isinstance(found, Event) else None

    @property
    def is_headline(self) -> bool:
        """One of the events that tell the run's story, or one that the user defined."""
        return isinstance(self.found, Tracked) or bool(self.event and self.event.headline)


def key_of(found: Found) -> str:
    lead = lead_of(found)
    if kind(lead) == "track":
        return lead
    return found.id if isinstance(found, Event) else f"{type(found).__name__.lower()}-{lead}"


def within_of(found: Found) -> str:
    """The environment to which its figures are confined; empty if they are the run's."""
    event = found.event if isinstance(found, Tracked) else found
    return event.within.value if isinstance(event, Event) and event.within else ""


def lead_of(found: Found) -> str:
    return found.feature if isinstance(found, Tracked) else found.features[0].name


def defining_features(found: Found) -> tuple[str, ...]:
    members = [] if isinstance(found, Tracked) else found.features
    defining = [each.name for each in members if each.role == "defining"]
    return tuple(filter(is_feature, defining or [lead_of(found)]))


def title_of(features: Sequence[str], glossary: Glossary) -> str:
    more = f" (+{len(features) - 1} more)" if features[1:] else ""
    return glossary.describe(features[0]) + more


class Behaviours:
    """`result` is None if there has been no scan. `known` is that of a `Scanned`."""

    def __init__(
        self, opened: Opened, run: Run, result: ScanResult | None, known: Mapping[str, Bools]
    ) -> None:
        self.opened, self.run, self.result, self._known = opened, run, result, known
        self.having = lru_cache(_KEPT)(self._having)

    @cached_property
    def data(self) -> RunData:
        """Without a truth that is a metric of the trainer's, and so says nothing of a rollout."""
        from rolloutdiff.analysis.core.data import RunData  # late: it loads scipy

        run, options = self.run, self.opened.options
        judging, columns = options.judging, own_names(run.table.columns, run.aliases)
        if judging.truth and judging.truth.column not in columns:
            judging = replace(judging, truth=None)
        return RunData.of(run, options.config, judging)

    @cached_property
    def gold(self) -> Gold | None:
        return read_gold(self.run)

    @cached_property
    def named(self) -> dict[str, Named]:
        """All that the scan found, by key, the most telling first."""
        if (scan := self.result) is None:
            return {}
        warnings = [each for each in scan.early_warnings if each.event_id is None]
        every: list[Found] = [*scan.tracked, *scan.events, *warnings, *scan.standing]
        every += [*scan.set_aside, *scan.among_failures]
        named: dict[str, Named] = {}
        for each in every:
            named.setdefault(key_of(each), Named.of(each, self.run.glossary))
        return named

    def values(self, behaviour: Named) -> Floats:
        """For each rollout: 1 if it has it, 0 if not, and NaN if that is not known."""
        known = self._known.get(behaviour.key, True)
        return np.where(known, self.having(behaviour.features), np.nan)

    def _having(self, features: tuple[str, ...]) -> Bools:
        """The rollouts that have any of the features, however rare."""
        index, ids = self.run.index, self.run.table["rollout_id"]
        mask = np.zeros(len(ids), bool)
        for name in features:
            if name in index.positions:
                mask[index.carriers(name)] = True
            else:
                rare = self.opened.store.carriers(name)["rollout_id"]
                mask |= ids.is_in(rare.implode()).to_numpy()
        return mask
