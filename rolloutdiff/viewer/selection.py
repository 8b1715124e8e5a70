"""The rollouts that a query selects, and what the run says of the query's subject."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolloutdiff.analysis.results import RewardEvidence
from rolloutdiff.analysis.transcript import Transcript
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.excerpts import Span
from rolloutdiff.schema import Curve
from rolloutdiff.stats.arrays import Bools, Floats, Ints
from rolloutdiff.viewer.query import Query
from rolloutdiff.viewer.viewed import ROUNDING, Behaviour, Viewed, within_of

#: Seconds for which a page goes on with a search, and for which an open page's next request does.
FIRST_LOOK, NEXT_LOOK = 0.12, 1.0
#: A run with no more text than this is searched to its end at once.
SMALL_RUN_CHARACTERS = 5_000_000
#: With no subject, a rollout has the spans of this many of its behaviours marked.
_MARKED = 3


@dataclass(frozen=True)
class Item:
    """A rollout, ready to be shown."""

    row: int
    transcript: Transcript
    spans: list[Span]
    #: What the spans show, if the query has no subject.
    marked: list[Behaviour]
    environment: str | None
    #: Its reward less its group's mean; None if it has no reward or no sibling.
    edge: float | None
    #: Whether it has the query's subject; None if there is none, or that is not yet known.
    has_subject: bool | None

    @property
    def id(self) -> str:
        return str(self.transcript.row["rollout_id"])


class Selected:
    """The subject is the query's pattern or, without one, its behaviour."""

    def __init__(self, run: Viewed, query: Query, seconds: float = FIRST_LOOK) -> None:
        query.check()
        self.run, self.query = run, query
        self.behaviour = run.behaviour(query.has) if query.has else None
        self._features = self.behaviour.features if self.behaviour else ()
        self._search = run.search(query.text) if query.text else None
        #: For each row: 1 if it has the subject, 0 if not, and NaN if that is not known.
        self.subject: Floats | None = None
        if self._search:
            is_small = run.table["length"].sum() <= SMALL_RUN_CHARACTERS
            self.subject = self._search.advance(np.inf if is_small else seconds)
        elif self._features:
            self.subject = np.where(
                run.known.get(query.has, True), run.mask(self._features), np.nan
            )

    @cached_property
    def searched(self) -> float:
        """The share of the run in which the pattern has been sought."""
        return 1 - self.unknown / self.run.table.height if self._search else 1.0

    @cached_property
    def unknown(self) -> int:
        """The rollouts that were not searched yet, or that a model was not asked about."""
        return 0 if self.subject is None else int(np.isnan(self.subject).sum())

    @property
    def share(self) -> float | None:
        """Of the environment's rollouts, as far as they are known, those that have the subject."""
        values = np.array([]) if self.subject is None else self.subject[self._in_environment]
        values = values[~np.isnan(values)]
        return float(values.mean()) if len(values) else None

    @cached_property
    def _in_environment(self) -> Bools:
        every, name = self.run.environments, self.query.env
        if not name:
            return np.ones(self.run.table.height, bool)
        if every is None or name not in every.values:
            choices = suggest(name, every.values if every else [])
            raise UsageError(f"There is no environment {name!r}. {choices}")
        inside: Bools = every.of_rollout == every.values.index(name)
        return inside

    @cached_property
    def _filtered(self) -> Bools:
        """Rows that pass every filter but the subject."""
        query, run = self.query, self.run
        (first, last), (low, high) = query.step_range(), query.reward_range()
        steps, reward = run.table["step"].to_numpy(), run.context.run.numbers("reward")
        kept: Bools = self._in_environment & (steps >= first) & (steps <= last)
        if query.min_reward or query.max_reward:
            kept &= (reward >= low - ROUNDING * abs(low)) & (reward <= high + ROUNDING * abs(high))
        if self._search and self._features:
            kept &= run.mask(self._features)
        return kept

    def _shown(self, show: str) -> Bools:
        if self.subject is None or show == "all":
            return self._filtered
        shown: Bools = self._filtered & (self.subject == (show == "with"))
        return shown

    def count(self, show: str) -> int:
        return int(np.count_nonzero(self._shown(show)))

    @cached_property
    def rows(self) -> Ints:
        """In the order of the list."""
        order = self.run.order(self.query.sort)
        return order[self._shown(self.query.show)[order]]

    @property
    def chosen_steps(self) -> tuple[int, int] | None:
        steps, (first, last) = self.run.table["step"], self.query.step_range()
        first, last = max(first, steps[0]), min(last, steps[-1])
        return (int(first), int(last)) if self.query.steps and first <= last else None

    def curve(self) -> Curve:
        """Of the subject, or else of a measure or the reward: at every step of the environment."""
        from rolloutdiff.analysis.core.curves import curve  # late: the first page needs no scipy

        context = self.run.context
        name = (self.behaviour.measure if self.behaviour else None) or "reward"
        values: Floats | Bools
        if self.subject is None:
            values = context.run.numbers(name)
        else:
            name, values = "share", self.subject if self.unknown else self.subject == 1
        return curve(
            context.periods, name, values, context.periods.groups.mean(self._in_environment) > 0.5
        )

    @property
    def is_as_scanned(self) -> bool:
        """Whether the subject is one of the scan's, with nothing that alters its figures."""
        found = self.behaviour.found if self.behaviour else None
        return found is not None and not self._search and self.query.env == within_of(found)

    def pay(self) -> RewardEvidence | None:
        from rolloutdiff.analysis.measure.reward import judge_reward

        if not self.run.table["reward"].count():
            return None
        if self.is_as_scanned and self.behaviour and self.behaviour.found:
            return self.behaviour.found.reward
        if self.subject is None or self.searched < 1:
            return None
        carriers, among = self.subject == 1, self._in_environment & ~np.isnan(self.subject)
        if not (carriers & among).any():
            return None
        return judge_reward(self.run.context, carriers, None if among.all() else among)

    def definitions(self) -> tuple[str, str]:
        """The pattern as a flag, and as a table of a TOML file."""
        text = self.query.text
        is_literal = "'" not in text and text.isprintable()
        quoted = f"'{text}'" if is_literal else json.dumps(text, ensure_ascii=False)
        return f"--track {shlex.quote(f'hunch={text}')}", f"[hunch]\nregex = {quoted}"

    def items(self, rows: Ints | list[int]) -> list[Item]:
        return list(map(self._item, map(int, rows), self.run.read(rows)))

    def _item(self, row: int, transcript: Transcript) -> Item:
        from rolloutdiff.stats.arrays import known

        run, value = self.run, np.nan if self.subject is None else self.subject[row]
        marked = []
        if self._search:
            spans = self._search.spans(transcript)
        elif self._features:
            spans = run.spans(transcript, self._features) if value == 1 else []
        else:
            marked = run.carried(row, headlines=True)[:_MARKED]
            spans = run.spans(transcript, [name for each in marked for name in each.features])
        return Item(
            row=row,
            transcript=transcript,
            spans=spans,
            marked=marked,
            environment=run.environment_of(row),
            edge=known(run.edges[row]),
            has_subject=None if np.isnan(value) else bool(value),
        )
