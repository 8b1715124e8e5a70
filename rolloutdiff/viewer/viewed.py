"""One scanned dump, held so that any page about it is quick. It never changes once it is made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from polars.selectors import boolean, numeric

from rolloutdiff.analysis.results import EarlyWarning, Event, Standing, Tracked
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.scan import Scanned
from rolloutdiff.commands.transcripts import Transcripts, read_transcripts
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.excerpts import Span
from rolloutdiff.features.glossary import Glossary
from rolloutdiff.features.naming import is_feature, kind
from rolloutdiff.report.wording import is_downward, open_warnings
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.viewer.query import FEATURE_SEPARATOR, NotFoundError
from rolloutdiff.viewer.search import Search

if TYPE_CHECKING:
    from rolloutdiff.analysis.core.data import RunData
    from rolloutdiff.analysis.core.environments import Environments

Found = Event | EarlyWarning | Standing | Tracked
#: A rollout is checked for this many of the scan's behaviours, whose masks are kept.
MOST_BEHAVIOURS = 100
#: The relative error of a reward that was logged in single precision.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Behaviour:
    """Something by which rollouts can be listed."""

    #: What an address calls it.
    key: str
    #: What a rollout that has it does.
    title: str
    #: A rollout has it if it has any of these. There are none if it is a measure.
    features: tuple[str, ...]
    measure: str | None = None
    #: What the scan said of it, if anything.
    found: Found | None = None

    @classmethod
    def of(cls, found: Found, glossary: Glossary) -> Behaviour:
        if isinstance(found, Tracked):
            return cls(
                found.feature, glossary.describe(found.feature), (found.feature,), None, found
            )
        features, title = defining_features(found), found.title
        if features and isinstance(found, Event) and is_downward(found):
            title = _title(features, glossary)  # the event's own says that it stopped
        measure = None if features else found.features[0].name
        return cls(key_of(found), title, features, measure, found)

    @property
    def event(self) -> Event | None:
        if isinstance(self.found, Tracked):
            return self.found.event
        return self.found if isinstance(self.found, Event) else None


def key_of(found: Found) -> str:
    lead = lead_of(found)
    if kind(lead) == "track":
        return lead
    return found.id if isinstance(found, Event) else f"{type(found).__name__.lower()}-{lead}"


def within_of(found: Found) -> str:
    """The environment to which an event's figures are confined; empty if they are the run's."""
    return found.within.value if isinstance(found, Event) and found.within else ""


def lead_of(found: Found) -> str:
    return found.feature if isinstance(found, Tracked) else found.features[0].name


def defining_features(found: Found) -> tuple[str, ...]:
    members = [] if isinstance(found, Tracked) else found.features
    defining = [each.name for each in members if each.role == "defining"]
    return tuple(filter(is_feature, defining or [lead_of(found)]))


def _title(features: Sequence[str], glossary: Glossary) -> str:
    more = f" (+{len(features) - 1} more)" if features[1:] else ""
    return glossary.describe(features[0]) + more


class Viewed:
    """The overview needs only the scan's result, so the run is loaded when a page first asks."""

    def __init__(self, name: str, opened: Opened, scanned: Scanned) -> None:
        self.name, self.opened, self.scanned = name, opened, scanned
        self.result, self.known = scanned.result, scanned.known
        self.store, self.table = opened.store, opened.table()
        self.has_steps = self.store.info.has_steps
        self.transcripts = Transcripts([self.store])
        self.mask = lru_cache(2 * MOST_BEHAVIOURS)(self._mask)
        self.order = lru_cache(8)(self._order)
        self.search = lru_cache(8)(lambda pattern: Search(self.store, self.table, pattern))

    @cached_property
    def context(self) -> RunData:
        """Without the truth, which may be a metric of the trainer's, and which no list needs."""
        from rolloutdiff.analysis.core.data import RunData

        options = self.opened.options
        return RunData.of(self.scanned.run, options.config, replace(options.judging, truth=None))

    @property
    def glossary(self) -> Glossary:
        return self.context.run.glossary

    @property
    def environments(self) -> Environments | None:
        return self.context.periods.environments

    @cached_property
    def behaviours(self) -> dict[str, Behaviour]:
        scan = self.result
        found: list[Found] = [*scan.tracked, *scan.events, *open_warnings(scan), *scan.standing]
        return {
            key_of(each): Behaviour.of(each, self.glossary) for each in (*found, *scan.set_aside)
        }

    @cached_property
    def edges(self) -> Floats:
        """Each rollout's reward less its group's mean; NaN if it has no reward or no sibling."""
        reward, groups = self.context.run.numbers("reward"), self.context.periods.groups
        edges = reward - groups.mean(reward)[groups.of_rollout]
        edges[np.abs(edges) <= ROUNDING * np.abs(reward)] = 0
        edges[groups.size[groups.of_rollout] == 1] = np.nan
        return edges

    def behaviour(self, key: str) -> Behaviour:
        """One of the scan's, or any features."""
        if key in self.behaviours:
            return self.behaviours[key]
        features = tuple(key.split(FEATURE_SEPARATOR, 99))
        if not all(map(is_feature, features)):
            raise NotFoundError(
                f"The scan has no behaviour {key!r}. If the run has grown since this address was "
                "made, choose the behaviour again."
            )
        return Behaviour(key, _title(features, self.glossary), features)

    def behaviour_choices(self) -> list[tuple[str, str]]:
        return [(each.key, each.title) for each in self.behaviours.values()]

    def environment_choices(self) -> list[tuple[str, str]]:
        return [(name, name) for name in (self.environments.values if self.environments else [])]

    def sort_choices(self) -> list[tuple[str, str]]:
        choices = [("step", "Earliest first"), ("-step", "Latest first"), ("shuffled", "Shuffled")]
        if self.table["reward"].count():
            choices += [("-reward", "Best paid"), ("reward", "Worst paid")]
            choices += [("-edge", "Most above its group"), ("edge", "Most below its group")]
        return [*choices, ("-length", "Longest"), ("length", "Shortest")]

    def sorted_measure(self, sort: str) -> str | None:
        """The column by which a list is sorted, unless every list shows it anyway."""
        name = sort.removeprefix("-")
        return name if name in self.table and name not in ("step", "reward", "length") else None

    def _mask(self, features: tuple[str, ...]) -> Bools:
        """The rows that have any of the features, however rare."""
        from rolloutdiff.analysis.core.data import having

        index, mask = self.context.run.index, having(self.context.run, features)
        for feature in (name for name in features if name not in index.positions):
            carriers = self.store.carriers(feature)
            mask |= self.table["rollout_id"].is_in(carriers["rollout_id"].implode()).to_numpy()
        return mask

    def _order(self, sort: str) -> Ints:
        """Every row. Those without a value come last."""
        if sort == "shuffled":
            return np.random.default_rng(0).permutation(self.table.height)
        sortable = self.context.run.table.drop("side").select(numeric(), boolean()).columns
        if (name := sort.removeprefix("-")) == "edge":
            values = self.edges
        elif name in sortable:
            values = self.context.run.numbers(name)
        else:
            raise UsageError(f"Cannot sort by {name!r}. {suggest(name, sortable)}")
        return np.argsort(values if name == sort else -values, kind="stable")

    def row_of(self, rollout_id: str) -> int:
        """By its id, or the start of it."""
        prefix = "r_" + rollout_id.lower().removeprefix("r_")
        rows = self.table["rollout_id"].str.starts_with(prefix).arg_true()
        if len(rows) != 1:
            problem = "More than one rollout" if len(rows) else "No rollout"
            raise NotFoundError(
                f"{problem} of {self.name} has an id that starts with {rollout_id!r}. "
                "Copy a whole id from a list or a scan of this dump."
            )
        return int(rows[0])

    def read(self, rows: Sequence[int] | Ints) -> list[Transcript]:
        return read_transcripts(self.store, self.table[np.asarray(rows, np.int64)])

    def prompts(self, rollout_ids: list[str]) -> list[str | None]:
        rows = self.table.filter(pl.col("rollout_id").is_in(rollout_ids))
        found = dict(
            zip(rows["rollout_id"], self.store.texts(rows, "prompt")["prompt"], strict=True)
        )
        return [found[each] for each in rollout_ids]

    def environment_of(self, row: int) -> str | None:
        known = self.environments
        return known.values[known.of_rollout[row]] if known else None

    def carried(self, row: int, headlines: bool = False) -> list[Behaviour]:
        """The scan's behaviours that a rollout has, or only those that tell the run's story."""
        listed = [
            each
            for each in self.behaviours.values()
            if not headlines or not isinstance(each.found, Event) or each.found.headline
        ]
        return [each for each in listed[:MOST_BEHAVIOURS] if self.mask(each.features)[row]]

    def spans(self, transcript: Transcript, features: Sequence[str]) -> list[Span]:
        found = self.glossary.spans(transcript.row, features) if features else {}
        return [span for spans in found.values() for span in spans]
