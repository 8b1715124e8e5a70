"""All that one viewer shows: its runs, kept up to date, and what is worked out for them."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rolloutdiff.commands.dumps import Opened
from rolloutdiff.commands.last_scan import current_scan
from rolloutdiff.commands.view import reread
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
    _jobs: dict[Hashable, Future[Any]] = field(default_factory=dict)

    @property
    def version(self) -> str:
        return digest([(run.store.content_hash, run.store.info) for run in self.runs])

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
    def __init__(self, dumps: Mapping[str, Opened]) -> None:
        self.token = secrets.token_urlsafe(18)
        self.state = State([_view(name, opened) for name, opened in dumps.items()])
        #: Why the dumps could not be read at the last look.
        self.trouble: str | None = None

    def refresh(self, prepare: Callable[[State], None] = lambda _: None) -> None:
        """Scans any dump that has changed. Readers see the old state until the new is prepared."""
        try:
            runs = [
                run if (now := reread(run.opened)) is run.opened else _view(run.name, now)
                for run in self.state.runs
            ]
        except RolloutdiffError as error:
            self.trouble = f"The dump cannot be read now, so this is its last state. {error}"
            return
        if runs != self.state.runs:
            prepare(state := State(runs))
            self.state = state
        self.trouble = None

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


def _view(name: str, opened: Opened) -> Viewed:
    """The scan of a window is not recorded, or later commands would take up its steps."""
    return Viewed(name, opened, current_scan(opened, record="steps" not in opened.options.given))
