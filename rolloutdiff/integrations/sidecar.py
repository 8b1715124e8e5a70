"""The process that watches a run for a trainer's callback.

Its first line of input is its settings, as JSON. It answers with a line of JSON for each update.
When its input closes, as it also does if the trainer dies, it takes a last look and exits.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rolloutdiff.errors import DumpError, RolloutdiffError

if TYPE_CHECKING:
    from rolloutdiff.commands.watch import Update, Watcher

#: Training comes first when cores are short, but must not starve its own gate.
NICENESS = 5


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    settings = json.loads(sys.stdin.readline())
    # A user's own tracked function may print.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        for report in _reports(**settings):
            print(json.dumps(report), file=answers)
    except RolloutdiffError as error:
        print(json.dumps({"error": str(error)}), file=answers)
    except BrokenPipeError:
        os._exit(0)  # The trainer has gone.


def _reports(
    dump: str,
    fail_on: str | None,
    min_severity: Any,
    webhook: str | None,
    interval: float,
    options: dict[str, Any],
    name: str,
    records: str | None = None,
) -> Iterator[dict[str, object]]:
    """`name` is the run's, for a webhook. What that has had is kept in the folder `records`."""
    from rolloutdiff.commands.options import Options
    from rolloutdiff.commands.watch import Watcher
    from rolloutdiff.integrations.outbox import Outbox
    from rolloutdiff.integrations.webhook import Webhook
    from rolloutdiff.report.pages.watch import lines
    from rolloutdiff.store.folder import open_folder
    from rolloutdiff.words import one_line

    parsed = Options.parse({"workers": 1, **options})
    watcher = Watcher(dump, parsed, fail_on, curves=True, min_severity=min_severity)
    folder = open_folder(records) if records else None
    outbox = Outbox([] if webhook is None else [Webhook(webhook, name)], watcher, folder)
    for update in _updates(watcher, interval):
        news = update.verdict
        said = [f"{news.status.replace('_', ' ').upper()}: {news.reason}"] if news else []
        tripped = watcher.gate.outcome == "tripped"
        step = watcher.last_step
        yield {
            "messages": [
                *map(one_line, [*update.notes, *said]),
                *("\n  ".join(lines(n)) for n in update.notices),
            ],
            "step": step if update.is_judged else None,
            "levels": {name: c[step] for name, c in update.curves.items() if step in c},
            "tripped": one_line(watcher.gate.reason) if tripped else None,
        }
        yield {"messages": outbox.deliver(update)}
    yield {"messages": outbox.close()}
    if (gate := watcher.gate).outcome == "tripped":
        yield {"tripped": one_line(gate.reason)}
    elif gate.outcome == "unjudged":
        yield {"messages": [f"The gate could not be judged: {one_line(gate.reason)}."]}


def _updates(watcher: Watcher, interval: float) -> Iterator[Update]:
    """Unlike `Watcher.follow`, this outlasts a tripped gate, until the trainer is done."""
    done = threading.Event()
    threading.Thread(target=_await_end, args=(done,), daemon=True).start()
    while not done.is_set():
        yield from watcher.poll_or_wait()
        done.wait(interval)
    try:
        yield from watcher.poll(last=True)
    except DumpError as error:
        raise DumpError(f"No step of this run was analysed. {error}") from error


def _await_end(done: threading.Event) -> None:
    # Not through `sys.stdin`, whose lock a daemon thread must not hold at exit.
    while os.read(0, 1024):
        pass
    done.set()


if __name__ == "__main__":
    main()
