"""All that one viewer shows: its runs, kept up to date, and what is worked out for them."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rolloutdiff.commands.view import Followed
from rolloutdiff.errors import RolloutdiffError
from rolloutdiff.store.manifest import digest
from rolloutdiff.viewer.viewed import Viewed

Result = TypeVar("Result")

#: Seconds for which a request waits for long work, before it is told to ask again.
PATIENCE = 0.3
#: The dumps are looked at every so many seconds, or less often if that would take more than the
#: given share of the time.
LOOK_EVERY, LOOKING_SHARE = 2.0, 0.25


@dataclass(frozen=True)
class State:
    """The runs at one moment. A request keeps to the state with which it began."""

    runs: list[Viewed]
    #: What could not be read.
    notes: list[str]
    _jobs: dict[Hashable, Future[Any]] = field(default_factory=dict, compare=False)

    @property
    def version(self) -> str:
        return digest([(run.store.content_hash, run.store.info) for run in self.runs], self.notes)

    @property
    def are_sides(self) -> bool:
        """Checkpoints, or windows of one run, are there to be compared."""
        is_one_run = len({run.store.path for run in self.runs}) == 1
        return len(self.runs) > 1 and (is_one_run or sum(r.result.judged for r in self.runs) < 2)

    def once(self, key: Hashable, work: Callable[[], Result], wait: float | None) -> Result:
        """Starts the work unless that has been done. Raises TimeoutError if it is still going."""
        new: Future[Result] = Future()
        job: Future[Result] = self._jobs.setdefault(key, new)

        def run() -> None:
            try:
                job.set_result(work())
            except Exception as error:
                job.set_exception(error)

        if job is new:  # A pool's threads would make Ctrl-C wait for the work.
            threading.Thread(target=run, daemon=True).start()
        return job.result(wait)


class Site:
    def __init__(self, followed: Followed) -> None:
        self.token, self._followed = secrets.token_urlsafe(18), followed
        self.state = self._present([])
        #: Why the dumps are no longer looked at.
        self.trouble: str | None = None

    def _present(self, known: Sequence[Viewed]) -> State:
        """Only a dump that has changed is scanned."""
        same = {id(run.opened): run for run in known}
        runs = self._followed.runs.items()
        viewed = [same.get(id(opened)) or Viewed(name, opened) for name, opened in runs]
        return State(viewed, list(self._followed.notes))

    def refresh(self, prepare: Callable[[State], None] = lambda _: None) -> None:
        """Readers see the old state until the new one is prepared."""
        self._followed.look()
        if (state := self._present(self.state.runs)) != self.state:
            prepare(state)
            self.state = state

    def follow(self, prepare: Callable[[State], None], stop: threading.Event) -> None:
        """Prepares the present state, and then each new one."""
        with suppress(RolloutdiffError):  # the page that meets it will say so
            prepare(self.state)
        took = 0.0
        while not stop.wait(max(LOOK_EVERY, took / LOOKING_SHARE - took)):
            started = time.monotonic()
            try:
                self.refresh(prepare)
            except Exception as error:  # readers must be told that their pages have gone stale
                self.trouble = f"The run is no longer followed: {type(error).__name__}: {error}"
                raise
            took = time.monotonic() - started
