"""The rollouts that a query selects, and what the analysis says of the query's subject."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolloutdiff.analysis.results import RewardEvidence
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.commands.behaviours import Named, lead_of, within_of
from rolloutdiff.commands.listing import ROUNDING
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.excerpts import Span
from rolloutdiff.schema import Curve
from rolloutdiff.stats.arrays import Bools, Floats, Ints, known
from rolloutdiff.viewer.marks import all_matches, marks_of
from rolloutdiff.viewer.query import Query
from rolloutdiff.viewer.viewed import Viewed

#: Seconds for which a page goes on with a search, and for which an open page's next request does.
FIRST_LOOK, NEXT_LOOK = 0.12, 1.0
#: A run with no more text than this is searched to its end at once.
SMALL_RUN_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class Item:
    """A rollout, ready to be shown."""

    row: int
    transcript: Transcript
    marks: list[Span]
    #: The behaviours that the marks show, beside the query's pattern.
    marked: list[Named]
    #: Whether it is known to have the query's subject.
    has_subject: bool

    @property
    def id(self) -> str:
        return str(self.transcript.row["rollout_id"])


class Selected:
    """The subject is what the query asks of a rollout: its behaviour, its pattern, or both."""

    def __init__(self, run: Viewed, query: Query, seconds: float = FIRST_LOOK) -> None:
        query.check()
        self.run, self.query = run, query
        self.behaviour = run.behaviour(query.has) if query.has else None
        self.features = self.behaviour.features if self.behaviour else ()
        #: For each row: 1 if it has the subject, 0 if not, and NaN if that is not known.
        self.subject: Floats | None = None
        #: The share of the run in which the pattern has been sought.
        self.searched = 1.0
        if self.behaviour and self.features:
            self.subject = run.behaviours.values(self.behaviour)
        if query.text:
            is_small = run.table["length"].sum() <= SMALL_RUN_CHARACTERS
            matches = run.search(query.text).advance(np.inf if is_small else seconds)
            self.searched = 1 - float(np.isnan(matches).mean())
            self.subject = matches if self.subject is None else matches * self.subject

    @cached_property
    def unknown(self) -> int:
        """The rollouts that were not searched yet, or that a model was not asked about."""
        return 0 if self.subject is None else int(np.isnan(self.subject).sum())

    @cached_property
    def environment(self) -> int | None:
        every, name = self.run.environments, self.query.env
        values = every.values if every else []
        if name and name not in values:
            raise UsageError(f"There is no environment {name!r}. {suggest(name, values)}")
        return values.index(name) if name else None

    @cached_property
    def _filtered(self) -> Bools:
        """Rows that pass every filter but the subject."""
        query, data = self.query, self.run.data
        (first, last), (low, high) = query.step_range(), query.reward_range()
        steps, reward = self.run.table["step"].to_numpy(), data.run.numbers("reward")
        kept: Bools = (
            data.periods.rollouts_in(self.environment) & (steps >= first) & (steps <= last)
        )
        if query.min_reward or query.max_reward:
            kept &= (reward >= low - ROUNDING * abs(low)) & (reward <= high + ROUNDING * abs(high))
        return kept

    def shown(self, show: str) -> Bools:
        if self.subject is None or show == "all":
            return self._filtered
        shown: Bools = self._filtered & (self.subject == float(show == "with"))
        return shown & self.run.behaviours.having(self.features) if show == "missed" else shown

    @cached_property
    def rows(self) -> Ints:
        """In the order of the list."""
        order = self.run.order(self.query.sort)
        return order[self.shown(self.query.show)[order]]

    def first_of_groups(self, also: Ints | None = None) -> Ints:
        """The first row of each group in the list, were the rows of `also` listed too."""
        shown, order = self.shown(self.query.show), self.run.order(self.query.sort)
        if also is not None and not shown[also].any():
            shown = shown.copy()
            shown[also] = True
        rows = order[shown[order]]
        places = np.unique(self.run.data.periods.groups.of_rollout[rows], return_index=True)[1]
        return rows[np.sort(places)]

    @property
    def chosen_steps(self) -> tuple[int, int] | None:
        steps, (first, last) = self.run.table["step"], self.query.step_range()
        first, last = max(first, steps[0]), min(last, steps[-1])
        return (int(first), int(last)) if self.query.steps and first <= last else None

    def _values(self) -> tuple[str, Floats | Bools]:
        """The subject, or else the behaviour's measure, or the reward."""
        if self.subject is not None:
            return "share", self.subject if self.unknown else self.subject == 1
        found = self.behaviour.found if self.behaviour else None
        name = lead_of(found) if found else "reward"
        return name, self.run.data.run.numbers(name)

    def curve(self) -> Curve:
        """At every step of the environment."""
        from rolloutdiff.analysis.core.curves import curve  # late: the first page needs no scipy

        periods = self.run.data.periods
        return curve(periods, *self._values(), periods.groups_in(self.environment))

    def level(self) -> float | None:
        """Over all steps of the environment, as far as it is known."""
        from rolloutdiff.analysis.measure.measurement import level_of

        periods = self.run.data.periods
        among = periods.groups_in(self.environment)
        return known(level_of(periods, self._values()[1], (0, len(periods)), among).value)

    @property
    def is_as_scanned(self) -> bool:
        """Whether the subject is one of the scan's, with nothing that alters its figures."""
        found = self.behaviour.found if self.behaviour else None
        return found is not None and not self.query.text and self.query.env == within_of(found)

    def reward(self) -> RewardEvidence | None:
        """What the rollouts with the subject get against their peers."""
        if not self.run.has_reward:
            return None
        if self.is_as_scanned and self.behaviour and self.behaviour.found:
            return self.behaviour.found.reward
        if self.subject is None or self.unknown or not self.level():
            return None
        return self.run.reward_of(self.features, self.query.text, self.environment)

    def items(self, rows: Ints | list[int]) -> list[Item]:
        return list(map(self._item, map(int, rows), self.run.read(rows)))

    def _item(self, row: int, transcript: Transcript) -> Item:
        """With no subject, whatever tells the run's story is marked."""
        run, text = self.run, self.query.text
        if self.subject is None:
            marked = [each for each in run.behaviours_of(row) if each.key in run.story]
        else:
            has_it = run.behaviours.having(self.features)[row]
            marked = [self.behaviour] if self.behaviour and has_it else []
        marks = [span for each in marked for span in marks_of(run, row, transcript, each)]
        marks += all_matches(text, transcript) if text else []
        has_subject = self.subject is not None and self.subject[row] == 1
        return Item(row, transcript, marks, marked, bool(has_subject))
