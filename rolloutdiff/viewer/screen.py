"""One request, and what answers it: blocks, with the buttons and the form around them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import SupportsInt

from rolloutdiff.report.blocks import Block, Styled, Text
from rolloutdiff.viewer.links import Links
from rolloutdiff.viewer.query import NotFoundError, Paging, Query, whole_number
from rolloutdiff.viewer.site import State
from rolloutdiff.viewer.viewed import Viewed


@dataclass(frozen=True)
class Button:
    name: Text
    #: Without one, it is greyed.
    address: str | None
    key: str = ""
    current: bool = False


@dataclass(frozen=True)
class Field:
    """A box to type in or, with `choices` of a value and its name, a menu."""

    name: str
    label: str
    value: str = ""
    choices: Sequence[tuple[str, str]] = ()
    hint: str = ""


@dataclass(frozen=True)
class Form:
    #: Its parameters are kept, but for those that the fields set.
    address: str
    fields: Sequence[Field]
    #: Without one, it applies as it is changed.
    button: str = ""


@dataclass(frozen=True)
class Screen:
    """Its parts, from the top."""

    title: str
    #: The class by which the style sheet lays it out.
    layout: str = ""
    tools: Sequence[Button] = ()
    form: Form | None = None
    head: Sequence[Block] = ()
    tabs: Sequence[Button] = ()
    body: Sequence[Block] = ()
    pager: Sequence[Button] = ()
    side: Sequence[Block] = ()
    #: The page asks for itself again, to go on with a search.
    unfinished: bool = False
    status: int = 200


@dataclass(frozen=True)
class Visit:
    state: State
    token: str
    parameters: Mapping[str, str]

    def number(self, name: str) -> int:
        """The place of a run among the dumps."""
        return whole_number(self.parameters.get(name), "run", len(self.state.runs))

    @property
    def own(self) -> Viewed:
        """The run as its own scan sees it."""
        return self.state.runs[self.number("run") - 1]

    @cached_property
    def run(self) -> Viewed:
        """The run with the features that the query names."""
        every, query = self.state.runs, self.links.query
        if not (query.pool and query.has):
            return self.own
        pool = [every[whole_number(each, "run", len(every)) - 1] for each in query.pool.split(",")]
        if self.own not in pool or len(set(pool)) < len(pool):
            raise NotFoundError(f"The pool {query.pool!r} must name this run, and each run once.")
        return self.state.once((self.own, *pool), lambda: self.own.among(pool), None)

    @cached_property
    def links(self) -> Links:
        sides = (self.number("a"), self.number("b")) if self.parameters.get("b") else ()
        return Links(self.token, self.number("run"), Query.read(self.parameters), sides)

    def at(self, links: Links) -> Visit:
        """A visit to the run and the query of some links."""
        return replace(self, parameters={"run": str(links.run), **links.query.parameters()})

    def paging(self, total: int, size: int) -> Paging:
        return Paging.of(total, size, self.parameters.get("page"))


def counted(name: str, total: SupportsInt) -> Text:
    """The name of a tab."""
    return [name, Styled(f" {int(total):,}", "strong")]


def pager(paging: Paging, address: Callable[[int], str]) -> list[Button]:
    number, last, rows = paging.number, paging.pages, paging.rows
    if last == 1:
        return []
    return [
        Button("First", address(1) if number > 1 else None),
        Button("Previous", address(number - 1) if number > 1 else None, "["),
        Button(f"{rows.start + 1:,}-{rows.stop:,} of {paging.total:,}", None, current=True),
        Button("Next", address(number + 1) if number < last else None, "]"),
        Button("Last", address(last) if number < last else None),
    ]
