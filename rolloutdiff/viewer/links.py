"""The viewer's addresses. Each holds the token, so that any of them can be sent as it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

from rolloutdiff.analysis.compare.results import CompareResult, Comparison, Metric
from rolloutdiff.analysis.results import Event, Member, Tracked
from rolloutdiff.commands.behaviours import Found, defining_features, key_of, lead_of, within_of
from rolloutdiff.features.naming import is_feature, kind
from rolloutdiff.report.pages import context
from rolloutdiff.viewer.query import FEATURE_SEPARATOR, Query
from rolloutdiff.viewer.viewed import Viewed


@dataclass(frozen=True)
class Links(context.Links):
    """From a page about one run. The report's pages call these too."""

    token: str
    #: Its place among the dumps, from 1.
    run: int = 1
    #: The filters that the page's links keep.
    query: Query = field(default_factory=Query)
    #: The places of the two runs that were last chosen for comparison, which every link keeps.
    sides: tuple[int, ...] = ()
    #: The places of the runs in which the page's behaviours were found together.
    pool: tuple[int, ...] = ()

    def to(self, path: str, **parameters: Any) -> str:
        given: dict[str, Any] = {"run": self.run if self.run > 1 else None}
        given |= dict(zip("ab", self.sides, strict=False)) | parameters | {"token": self.token}
        return f"/{path}?" + urlencode({k: v for k, v in given.items() if v is not None}, safe=":")

    def of_run(self, number: int) -> Links:
        return replace(self, run=number, query=Query())

    def overview(self) -> str:
        return self.to("overview")

    def fresh(self) -> Links:
        """Links that keep no filter."""
        return self.of_run(self.run)

    def listing(self, path: str, page: int = 1, **changes: str) -> str:
        query = replace(self.query, **changes)
        return self.to(path, **query.parameters(), page=page if page > 1 else None)

    def rollouts(self, page: int = 1, **changes: str) -> str:
        return self.listing("rollouts", page, **changes)

    def groups(self, page: int = 1, **changes: str) -> str:
        return self.listing("groups", page, **changes)

    def rollout(self, rollout_id: str, found: Found | None = None) -> str:
        query = _listing(found) if found else self.query
        return self.to("rollout", id=rollout_id, **query.parameters())

    def group(self, group_id: str, page: int | None = None) -> str:
        return self.to("group", id=group_id, **self.query.parameters(), page=page)

    def prompt(self, prompt_id: str, page: int | None = None) -> str:
        return self.to("prompt", id=prompt_id, **self.query.parameters(), page=page)

    def by_step(
        self, found: Found | None = None, path: str = "rollouts"
    ) -> Callable[[int, int], str]:
        """A chart has a hundred of these, so the rest of the address is made once."""
        links = replace(self, query=_listing(found)) if found else self
        head, _, tail = links.listing(path, steps=":").rpartition("steps=:")
        return lambda first, last: f"{head}steps={first}{f':{last}' * (last != first)}{tail}"

    def feature(self, name: str) -> str | None:
        return self.rollouts(has=name) if is_feature(name) else self.rollouts(sort=f"-{name}")

    def marking(self, members: Sequence[Member]) -> Links:
        defining = [each.name for each in members if each.role == "defining"]
        return replace(self, query=_pooled(defining or [members[0].name], self.pool))

    def of_features(self, members: Sequence[Member]) -> str:
        return self.marking(members).rollouts()

    def lists(self, found: Found) -> Iterator[tuple[str, str]]:
        """The name and the address of each list that shows a behaviour."""
        links = replace(self, query=_listing(found))
        if not defining_features(found):
            yield "Read the rollouts, highest first", links.rollouts()
            yield "lowest first", links.rollouts(sort=lead_of(found))
            return
        yield "Read the rollouts with it", links.rollouts()
        yield "those without", links.rollouts(show="without")
        if isinstance(found, Tracked) or (isinstance(found, Event) and found.headline):
            yield "its prompts", links.listing("prompts")


def _listing(found: Found) -> Query:
    sort = Query.sort if defining_features(found) else f"-{lead_of(found)}"
    return Query(has=key_of(found), env=within_of(found), sort=sort)


def _pooled(names: Sequence[str], pool: Sequence[int]) -> Query:
    """A family is listed by its members. A concept means something only in its pool."""
    if not is_feature(names[0]):
        return Query(sort=f"-{names[0]}")
    features = [name for name in names if kind(name) != "family"]
    has_concept = any(kind(name) == "says" for name in features)
    return Query(FEATURE_SEPARATOR.join(features), ",".join(map(str, pool)) * has_concept)


@dataclass(frozen=True)
class SideLinks(context.Links):
    """From a comparison, whose behaviours no run's own scan knows."""

    links: Links
    #: Each side, by its place among the dumps.
    runs: dict[int, Viewed]
    result: CompareResult

    def moves(self, metric: Metric, way: str, at: int | None = None) -> str:
        """The prompt is named by its id, so that the address holds as the runs grow."""
        pairs = enumerate(self.result.comparisons, 1)
        pair = next(number for number, each in pairs if any(m is metric for m in each.metrics))
        listed = metric.won_prompts if way == "won" else metric.lost_prompts
        prompt = listed[at - 1].prompt_id if at else None
        return self.links.to("moves", pair=pair, metric=metric.name, way=way, id=prompt)

    def rollout(self, rollout_id: str, found: Found | None = None) -> str:
        return self.side(self._holder(rollout_id, found), found).rollout(rollout_id)

    def side_of(self, rollout_id: str, found: Found | None = None) -> str:
        return self.runs[self._holder(rollout_id, found)].name

    def _holder(self, rollout_id: str, found: Found | None) -> int:
        places = self._pair_of(found) if found else self.runs
        return max(at for at in places if rollout_id in self.runs[at].table["rollout_id"])

    def feature(self, name: str) -> str | None:
        """On the last side. Concepts and families are listed with the behaviour they belong to."""
        return (
            None if kind(name) in ("says", "family") else self.side([*self.runs][-1]).feature(name)
        )

    def lists(self, found: Found) -> Iterator[tuple[str, str]]:
        for number in self._pair_of(found):
            yield f"Read them in {self.runs[number].name}", self.side(number, found).rollouts()

    def side(self, number: int, found: Found | None = None) -> Links:
        if found is None:
            return self.links.of_run(number)
        query = _pooled(defining_features(found) or [lead_of(found)], self._pair_of(found))
        return replace(self.links, run=number, query=query)

    def places(self, pair: Comparison) -> list[int]:
        numbers = {run.name: number for number, run in self.runs.items()}
        return [numbers[pair.a], numbers[pair.b]]

    def _pair_of(self, found: Found) -> list[int]:
        """The two sides between which it was found."""
        for pair in self.result.comparisons:
            events = (each.event for each in pair.tracked)
            if any(
                each is found for each in (*pair.events, *pair.set_aside, *pair.tracked, *events)
            ):
                return self.places(pair)
        return [*self.runs]
