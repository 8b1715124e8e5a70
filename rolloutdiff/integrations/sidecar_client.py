"""A trainer's handle on the sidecar. It never waits for the analysis."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "2",
}


class Sidecar:
    """`say` is called from another thread, with each notice and note, and with any failure."""

    def __init__(self, settings: Mapping[str, Any], say: Callable[[str], None]) -> None:
        request = json.dumps(settings, default=os.fspath)
        #: The last step that was analysed, and each behaviour's level there.
        self.latest: tuple[int, dict[str, float]] | None = None
        #: Why the gate tripped, once it has.
        self.tripped: str | None = None
        #: Why the analysis stopped early, if it did.
        self.failure: str | None = None
        self._say = say
        # The trainer may have found the package through a path that it added itself.
        start = (
            f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); "
            "from rolloutdiff.integrations.sidecar import main; main()"
        )
        self._process = subprocess.Popen(
            [sys.executable, "-c", start],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ENVIRONMENT},
            text=True,
        )
        assert self._process.stdin is not None
        print(request, file=self._process.stdin, flush=True)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def close(self, timeout: float) -> None:
        """Waits this long for the last steps to be analysed."""
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        self._reader.join(timeout)
        if self._reader.is_alive():
            self._fail("The last steps were not analysed in time. Run `rolloutdiff scan` on them.")
            self._process.kill()
            self._reader.join(timeout)

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                with suppress(json.JSONDecodeError):  # a line cut short by the sidecar's death
                    self._take(json.loads(line))
        if (status := self._process.wait()) and self.failure is None:
            self._fail(f"Its process ended with status {status}.")

    def _take(self, report: dict[str, Any]) -> None:
        for message in report.get("messages", ()):
            self._say(message)
        if report.get("step") is not None:
            self.latest = report["step"], report["levels"]
        self.tripped = self.tripped or report.get("tripped")
        if "error" in report:
            self._fail(report["error"])

    def _fail(self, reason: str) -> None:
        self.latest, self.failure = None, self.failure or reason
        self._say(f"The analysis has stopped, and training goes on unwatched. {reason}")
