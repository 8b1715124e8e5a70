"""Sends each notice of each run to each destination once, whatever fails or is restarted."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace

import msgspec
import polars as pl

from rolloutdiff.analysis.live.following import Curves
from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.commands.told import Sample, Told, news
from rolloutdiff.commands.watch import Update, Watcher
from rolloutdiff.errors import StoreError
from rolloutdiff.masking import find_secrets, mask, mask_citation
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.manifest import decode, digest
from rolloutdiff.words import count


class DeliveryError(Exception):
    """Its message never holds the destination's address, which may be a secret."""


class RefusedError(DeliveryError):
    """The destination will not take this notice, and may well take the next."""


class UnconfirmedError(DeliveryError):
    """The notice was handed over, and no answer came. Sent again, it might arrive twice."""


class Destination:
    #: What messages call it.
    name: str
    #: Only its hash is ever kept.
    address: str

    def send(self, notice: Notice, earlier: Sequence[Notice]) -> None:
        """`earlier` are those that it has been sent. Raises DeliveryError."""
        raise NotImplementedError

    def plot(self, curves: Curves) -> None:
        """Takes the points that it has not had. Raises DeliveryError."""

    def close(self) -> None:
        """Raises DeliveryError."""


@dataclass
class _Sent:
    """What one destination has had."""

    told: Told = field(default_factory=Told)
    #: A curve's name -> its last step; and the run that they are of.
    plotted: dict[str, int] = field(default_factory=dict)
    plotted_run: Sample | None = None


class _Route:
    def __init__(self, destination: Destination, folder: Folder) -> None:
        self.destination, self._folder = destination, folder
        self._file = f"sent/{digest(destination.address)}"
        self._sent, self._is_saved = _Sent(), True
        #: The keys that cited rollouts hold. A title or a curve's name may have a part of one.
        self._secrets: set[str] = set()
        self.waiting = deque[Notice]()
        self.is_failing = False

    def flush(self, rollouts: pl.DataFrame, curves: Curves, notes: list[str]) -> None:
        """In order. A notice counts as sent only once it has arrived."""
        while self.waiting:
            with self._record() as sent:
                earlier = sent.told.of_run(rollouts)
                for notice in news([self.waiting[0]], earlier):
                    if self._send(notice, earlier, notes):
                        sent.told.add(notice, rollouts)
            self.waiting.popleft()
        if curves:
            with self._record() as sent:
                self._plot(sent, rollouts, curves)

    def _send(self, notice: Notice, earlier: list[Notice], notes: list[str]) -> bool:
        about = f"The notice of step {notice.step}"
        try:
            self.destination.send(self._masked(notice), [*map(self._masked, earlier)])
        except RefusedError as error:
            notes.append(f"{about} was refused by {self.destination.name}: {error}.")
            return False
        except UnconfirmedError as error:
            notes.append(f"{about} was sent to {self.destination.name}, but {error}.")
        return True

    def _plot(self, sent: _Sent, rollouts: pl.DataFrame, curves: Curves) -> None:
        plotted = sent.plotted if sent.plotted_run and sent.plotted_run.is_of(rollouts) else {}
        fresh = {
            name: {s: y for s, y in points.items() if s > plotted.get(name, s - 1)}
            for name, points in curves.items()
        }
        if fresh := {name: points for name, points in fresh.items() if points}:
            self.destination.plot({mask(name, self._secrets): own for name, own in fresh.items()})
            sent.plotted = plotted | {name: max(points) for name, points in fresh.items()}
            sent.plotted_run = Sample.of(rollouts)

    def _masked(self, notice: Notice) -> Notice:
        if cited := notice.citation:
            text = f"{cited.prompt}\n{cited.text_before}{cited.excerpt}{cited.text_after}"
            self._secrets.update(find_secrets(text))
        return replace(
            notice,
            id=notice.id and mask(notice.id, self._secrets),
            title=mask(notice.title, self._secrets),
            explanation=notice.explanation and mask(notice.explanation, self._secrets),
            citation=cited and mask_citation(cited),
        )

    @contextmanager
    def _record(self) -> Iterator[_Sent]:
        """As other watchers have left it, and theirs again only once it has been saved.

        If it cannot be kept, this watcher goes by its own memory: better twice than never.
        """
        with ExitStack() as stack:
            with suppress(StoreError):
                self._folder.touch(f"{self._file}.lock")
                stack.enter_context(self._folder.locked(f"{self._file}.lock", quietly=True))
                if self._is_saved:
                    self._sent = (
                        decode(self._folder.read(f"{self._file}.json"), _Sent) or self._sent
                    )
            yield self._sent
            self._is_saved = False
            with suppress(StoreError):
                self._folder.put(f"{self._file}.json", msgspec.json.encode(self._sent))
                self._is_saved = True


class Outbox:
    """Its methods return notes for the user. No failure of a destination is raised.

    What has been sent is recorded in `folder`, or else in the run's store.
    """

    def __init__(
        self, destinations: Sequence[Destination], watcher: Watcher, folder: Folder | None = None
    ) -> None:
        self._destinations, self._watcher, self._folder = destinations, watcher, folder
        self._routes: list[_Route] = []
        self._curves: Curves = {}

    def deliver(self, update: Update) -> list[str]:
        """What could not be sent is tried again with the next step."""
        if self._watcher.folder is None or not update.is_judged:
            return []
        folder, self._curves = self._folder or self._watcher.folder, update.curves
        self._routes = self._routes or [_Route(each, folder) for each in self._destinations]
        for route in self._routes:
            route.waiting += update.notices
        return [note for route in self._routes for note in self._flush(route)]

    def close(self) -> list[str]:
        notes = []
        for route in self._routes:
            notes += self._flush(route) if route.is_failing else []
            name = route.destination.name
            if route.waiting:
                lost = count(len(route.waiting), "notice")
                notes.append(f"{lost} did not reach {name}. The next watch of this run sends them.")
            try:
                route.destination.close()
            except DeliveryError as error:
                notes.append(f"Could not finish sending to {name}: {error}.")
        return notes

    def _flush(self, route: _Route) -> list[str]:
        """A failure is told when it starts, and when it is over."""
        name, was_failing = route.destination.name, route.is_failing
        notes: list[str] = []
        try:
            route.flush(self._watcher.rollouts, self._curves, notes)
        except DeliveryError as error:
            route.is_failing = True
            return notes + [f"Could not send to {name}: {error}. Will try again."] * (
                not was_failing
            )
        route.is_failing = False
        return notes + [f"Sending to {name} works again."] * was_failing
