"""Logs curves, cited rollouts and alerts to a run of Weights & Biases."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rolloutdiff.analysis.live.following import Curves
from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.errors import UsageError
from rolloutdiff.integrations.chat import inert
from rolloutdiff.integrations.outbox import DeliveryError, Destination
from rolloutdiff.masking import mask
from rolloutdiff.report.pages import watch as watch_words

STEP = "rolloutdiff/step"
TABLE = "rolloutdiff/notices"
#: Seconds that starting the run may take, and until the next try if it fails.
START_TIMEOUT, START_AGAIN = 30, 300
_COLUMNS = ["step", "severity", "notice", "evidence", "rollout_id", "prompt", "completion"]
_LEVELS = {"info": "INFO", "warning": "WARN", "critical": "ERROR"}
_LONGEST_TITLE = 64
_PATH = re.compile(r"(?:(?:(?P<entity>[\w.-]+)/)?(?P<project>[^/\\#?%:]+)/)?(?P<id>[\w.-]+)")


class Wandb(Destination):
    """W&B's client sends in the background, and does its own retrying."""

    name = "W&B"

    def __init__(self, path: str) -> None:
        parts = _PATH.fullmatch(path)
        if parts is None:
            raise UsageError("--wandb takes ID, PROJECT/ID or ENTITY/PROJECT/ID, as in rl/watch-7.")
        # A folder named wandb, which W&B leaves wherever it runs, has no origin.
        if getattr(find_spec("wandb"), "origin", None) is None:
            raise UsageError("--wandb needs W&B's client. Install it with: pip install wandb")
        self.address, self._path = f"wandb:{path}", parts.groupdict()
        self._run: Any = None
        self._next_start = 0.0

    def send(self, notice: Notice, earlier: Sequence[Notice]) -> None:
        with self._started() as run:
            rows = [_row(each) for each in (*earlier, notice)]
            table = import_module("wandb").Table(columns=_COLUMNS, data=rows)
            run.log({TABLE: table, STEP: notice.step})
            # An alert can be forwarded to Slack. W&B drops one whose title it has lately seen.
            title = f"rolloutdiff, step {notice.step}: {notice.id}"[:_LONGEST_TITLE]
            text = inert(mask("\n".join(watch_words.lines(notice))))
            run.alert(title, text, _LEVELS[notice.severity or "info"], wait_duration=0)

    def plot(self, curves: Curves) -> None:
        with self._started() as run:
            for step in sorted({step for points in curves.values() for step in points}):
                values = {f"rolloutdiff/{n}": c[step] for n, c in curves.items() if step in c}
                run.log({**values, STEP: step})

    def close(self) -> None:
        if self._run is not None:
            with self._started() as run:
                run.finish()

    @contextmanager
    def _started(self) -> Iterator[Any]:
        if self._run is None and time.monotonic() < self._next_start:
            raise DeliveryError("its run could not be started")
        try:
            if self._run is None:
                self._next_start = time.monotonic() + START_AGAIN
                self._run = self._start()
            yield self._run
        except Exception as error:  # Its errors have no common base, and may quote an address.
            reason = f"{type(error).__name__}; check `wandb login` and the run's name"
            raise DeliveryError(reason) from None

    def _start(self) -> Any:
        wandb = import_module("wandb")
        # W&B would otherwise upload our command line, and with it the address of a webhook.
        settings = wandb.Settings(
            console="off",
            silent=True,
            init_timeout=START_TIMEOUT,
            x_disable_meta=True,
            x_disable_stats=True,
        )
        run = wandb.init(**self._path, resume="allow", job_type="rolloutdiff", settings=settings)
        run.define_metric(STEP, hidden=True)
        run.define_metric("rolloutdiff/*", step_metric=STEP)
        return run


def _row(notice: Notice) -> list[object]:
    cited = notice.citation
    return [
        notice.step,
        notice.severity,
        watch_words.heading(notice),
        " ".join(watch_words.sentences(notice)),
        cited.rollout_id if cited else "",
        cited.prompt if cited else "",
        f"{cited.text_before}»{cited.excerpt}«{cited.text_after}" if cited else "",
    ]
