"""Whether a share of rollouts is surely above a limit, and from which step."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rolloutdiff.numbers import percent
from rolloutdiff.schema import Severity
from rolloutdiff.signatures.base import Hit
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts

if TYPE_CHECKING:
    from rolloutdiff.signatures.rollouts import Rollouts

#: The chance that a share which is truly at its limit is taken to be above it.
ALPHA = 0.001
#: What shows on fewer prompts may be a fault of those prompts, such as a wrong gold answer.
MIN_PROMPTS = 5
#: A check reads the text of at most this many rollouts.
MOST_READ = 4096
CITATIONS = 3


def evenly(rows: Ints, most: int) -> Ints:
    """At most so many of the rows, spread evenly."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)]


def _evidence(hits: ArrayLike, trials: ArrayLike, limit: float) -> Floats:
    """Minus the log of Chernoff's bound on the chance of so many hits, at a share of `limit`."""
    limit = min(max(limit, 1e-9), 1 - 1e-9)
    share = np.clip(divide(hits, trials), limit, 1 - 1e-9)
    each = share * np.log(share / limit) + (1 - share) * np.log((1 - share) / (1 - limit))
    return np.asarray(trials * each)


def surely_above(hits: float, trials: float, limit: float) -> bool:
    return bool(_evidence(hits, trials, limit) >= -math.log(ALPHA))


@dataclass(frozen=True)
class Common:
    """The rows that show a fault, of those that were `judged` from its first step on."""

    rollouts: Rollouts
    rows: Ints
    judged: Ints
    #: None if it was there from the start.
    first_step: int | None

    @property
    def share(self) -> float:
        return len(self.rows) / len(self.judged)

    def of(self, what: str) -> str:
        """`From step 9, 21% of the answers (21 of 100)`, to begin a sentence."""
        since = "" if self.first_step is None else f"From step {self.first_step}, "
        return (
            f"{since}{percent(self.share)} of {what} ({len(self.rows):,} of {len(self.judged):,})"
        )

    def hit(self, severity: Severity, title: str | None, text: str, **more: Any) -> Hit:
        rows = evenly(self.rows, CITATIONS).tolist()
        span = more.pop("span", lambda row: None)
        self.rollouts.texts(rows)
        return Hit(
            severity,
            text,
            evidence={"rollouts": len(self.rows), "judged": len(self.judged), "share": self.share},
            citations=[self.rollouts.cite(row, span(row)) for row in rows],
            confidence=(len(self.rows) + 1) / (len(self.rows) + 2),
            title=title,
            steps=(self.first_step, None),
            **more,
        )


def common(rollouts: Rollouts, rows: Ints, shows: Bools, limit: float) -> Common | None:
    """Whether the share of some ascending rows that show a fault is surely above a limit, in the
    whole run or from some step to its end."""
    if not shows.any() or limit >= 1:
        return None
    starts = run_starts(rollouts.step[rows])
    later = np.cumsum(shows[::-1])[::-1][starts]
    evidence = _evidence(later, len(rows) - starts, limit)
    if evidence.max() < -math.log(ALPHA):
        return None
    # The onset is the split that the shares before and after it fit best, if it beats none.
    overall, earlier = later[0] / len(rows), later[0] - later
    fit = _evidence(later, len(rows) - starts, overall) + _evidence(
        starts - earlier, starts, 1 - overall
    )
    fit[evidence < -math.log(ALPHA)] = -1
    began = evidence[0] < -math.log(ALPHA) or fit.max() >= -math.log(ALPHA / len(starts))
    first = starts[fit.argmax()] if began else 0
    showing = rows[first:][shows[first:]]
    if rollouts.run.table["prompt_id"].gather(showing).n_unique() < MIN_PROMPTS:
        return None
    return Common(
        rollouts, showing, rows[first:], int(rollouts.step[rows[first]]) if first else None
    )
