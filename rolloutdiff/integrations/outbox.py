"""Sends each notice to each destination once, across failures and restarts."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field

import msgspec

from rolloutdiff.analysis.live.following import Curves
from rolloutdiff.analysis.live.ledger import Ledger
from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.commands.watch import Update, Watcher
from rolloutdiff.errors import StoreError
from rolloutdiff.store.folder import Folder
from rolloutdiff.store.manifest import digest
from rolloutdiff.words import count


class DeliveryError(Exception):
    """Its message never holds the destination's address, which may be a secret."""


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
    """What one destination has had of one run. It is kept in the run's store."""

    ledger: Ledger = field(default_factory=Ledger)
    notices: list[Notice] = field(default_factory=list)
    #: A curve's name -> its last step.
    plotted: dict[str, int] = field(default_factory=dict)


class _Route:
    def __init__(self, destination: Destination, folder: Folder, run_key: str) -> None:
        self.destination, self._folder = destination, folder
        self._file = f"sent/{digest(destination.address, run_key)}.json"
        self._sent = _Sent()
        with suppress(StoreError, msgspec.DecodeError):  # Better twice than never.
            self._sent = msgspec.json.decode(folder.read(self._file) or b"", type=_Sent)
        self.waiting = deque[Notice]()
        self.is_failing = False

    def flush(self, curves: Curves) -> None:
        """In order. A notice counts as sent only once it has arrived."""
        sent = self._sent
        while self.waiting:
            ledger = deepcopy(sent.ledger)
            for notice in ledger.news([self.waiting[0]]):
                self.destination.send(notice, sent.notices)
                sent.notices.append(notice)
            sent.ledger = ledger
            self.waiting.popleft()
            self._save()
        fresh = {
            name: {s: y for s, y in points.items() if s > sent.plotted.get(name, s - 1)}
            for name, points in curves.items()
        }
        if fresh := {name: points for name, points in fresh.items() if points}:
            self.destination.plot(fresh)
            sent.plotted |= {name: max(points) for name, points in fresh.items()}
            self._save()

    def _save(self) -> None:
        with suppress(StoreError):  # The next save tries again.
            self._folder.put(self._file, msgspec.json.encode(self._sent))


class Outbox:
    """Its methods return notes for the user. No failure of a destination is raised."""

    def __init__(self, destinations: Sequence[Destination], watcher: Watcher) -> None:
        self._destinations, self._watcher = destinations, watcher
        self._routes: list[_Route] = []
        self._curves: Curves = {}

    def deliver(self, update: Update) -> list[str]:
        """What could not be sent is tried again with the next step."""
        if self._watcher.place is None or not update.is_judged:
            return []
        place, self._curves = self._watcher.place, update.curves
        self._routes = self._routes or [_Route(each, *place) for each in self._destinations]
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
        try:
            route.flush(self._curves)
        except DeliveryError as error:
            route.is_failing = True
            return [] if was_failing else [f"Could not send to {name}: {error}. Will try again."]
        route.is_failing = False
        return [f"Sending to {name} works again."] if was_failing else []
