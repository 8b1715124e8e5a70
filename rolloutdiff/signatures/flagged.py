"""Whether rollouts that meet a rule are common enough to report, in a snapshot or a run."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.schema import Citation
from rolloutdiff.signatures.episodes import Episode, consistency, episode
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.rollouts import Rollouts, means_by, scaled
from rolloutdiff.signatures.series import CLEAR_Z, Flags, Floats, Series, trailing_sum
from rolloutdiff.stats.onset import find_onset

#: In a run, a rule must hold at this many steps of a window. With no more, a dump is a snapshot.
MIN_STEPS = 3
#: A window has at least this many steps, and more until it holds `WINDOW_GROUPS` groups.
WINDOW_STEPS = 8
WINDOW_GROUPS = 48
CITATIONS = 3


@dataclass(frozen=True)
class Flagged:
    """The rollouts that met a rule, from its onset on."""

    chosen: Flags
    #: The mean of the rule's values over the same steps: a share, if they are flags.
    level: float
    groups: int
    #: None for a snapshot.
    episode: Episode | None

    @property
    def count(self) -> int:
        return int(self.chosen.sum())

    @property
    def confidence(self) -> float:
        return consistency(self.groups, self.groups)

    @property
    def when(self) -> str:
        """Ends a sentence, or is empty."""
        return f" from step {self.episode.first_step}" if self.episode else ""

    def evidence(self) -> dict[str, float]:
        return {"rollouts": self.count, "groups": self.groups, "share": self.level}


def flagged(
    rollouts: Rollouts, name: str, values: Floats | Flags, limit: float, min_groups: int = 3
) -> Flagged | None:
    """Fires where the mean of `values` reaches `limit`, with positive values in several groups.

    There is one value a rollout, NaN where it was not judged. A small snapshot needs fewer groups.
    In a run the limit must be reached over a window and at several of its steps. Steps that use
    one batch of prompts count as one.
    """
    numbers = values.astype(np.float64)
    positive = numbers > 0
    if not positive.any():
        return None
    found = None
    within = np.isfinite(numbers)
    if len(rollouts.batch_starts) > MIN_STEPS:
        found = _episode(rollouts, name, numbers, limit, min_groups)
        if found is None:
            return None
        within &= rollouts.step >= found.first_step
        if found.end_step is not None:
            within &= rollouts.step < found.end_step
    chosen = positive & within
    groups = len(np.unique(rollouts.group[chosen]))
    level = float(numbers[within].mean())
    needed = min(min_groups, math.ceil((int(rollouts.group[-1]) + 1) / 10))
    if found is None and (level < limit or groups < needed):
        return None
    return Flagged(chosen, level, groups, found)


def _episode(
    rollouts: Rollouts, name: str, values: Floats, limit: float, min_groups: int
) -> Episode | None:
    starts = rollouts.batch_starts
    position = np.searchsorted(starts, np.arange(rollouts.count), "right") - 1
    means = means_by(position, values)
    judged = np.isfinite(means)
    series = Series(
        name, "dump", rollouts.step[starts], means, rollouts.step[np.r_[starts[1:], 0] - 1]
    ).finite()
    first_rows = rollouts.sample(values > 0, rollouts.count)
    groups = np.bincount(position[first_rows], minlength=len(starts))[judged].astype(np.float64)
    per_step = float(rollouts.group[starts[MIN_STEPS]]) / MIN_STEPS
    window = max(WINDOW_STEPS, math.ceil(WINDOW_GROUPS / per_step))
    if limit == 0:
        window = len(series)
    sizes = np.bincount(position, np.isfinite(values))[judged].astype(np.float64)
    mean = trailing_sum(series.values * sizes, window) / trailing_sum(sizes, window)
    met = (series.values >= limit) & (groups > 0)
    held = (mean >= limit) & (trailing_sum(met, window) >= MIN_STEPS)
    held &= trailing_sum(groups, window) >= min_groups
    if limit > 0:
        held[: min(window, len(series)) - 1] = False
    gone = np.flatnonzero(mean < limit / 2)
    if not held.any():
        return None
    last = int(np.flatnonzero(held)[-1])
    since = int(gone[gone < last].max(initial=0))
    confirmed = since + int(held[since:].argmax())
    later = gone[gone > last]
    end = max(int(later[0]) - window // 2, confirmed + 1) if len(later) else None
    rise = find_onset(series.values[: confirmed + 1])
    onset = rise.at if rise.z >= CLEAR_Z and limit > 0 else 0
    onset += int(met[onset:].argmax()) if onset or limit == 0 else 0
    onset = min(onset, confirmed)
    if end is not None and onset == 0:
        return None  # a warm-up
    return episode(series, onset, confirmed, end, met[onset:end])


def cite_first(
    rollouts: Rollouts, spans: dict[int, tuple[int, int] | None], tail: bool = False
) -> list[Citation]:
    """Citations of the first few rows, each with its span."""
    rows = list(spans)[:CITATIONS]
    rollouts.texts(rows)
    cited = [rollouts.cite(row, spans[row], tail) for row in rows]
    return [replace(cited[0], role="earliest"), *cited[1:]] if cited else []


def cite_best_paid(inputs: Inputs, found: Episode, among: Flags | None = None) -> list[Citation]:
    """Rollouts to read once a fault has set in: top-reward and wrong ones, if there are any."""
    if not (inputs.has_rollouts and inputs.rollouts.has_reward):
        return []
    rollouts = inputs.rollouts
    chosen = (rollouts.step >= found.level_step) & (rollouts.step < (found.end_step or np.inf))
    wrong = None if inputs.truth_values is None else scaled(inputs.truth_values) < 0.5
    for wanted in (among, rollouts.signal.top, wrong):
        if wanted is not None and (chosen & wanted).any():
            chosen &= wanted
    return [replace(cited, role="typical") for cited in cite_chosen(rollouts, chosen)]


def cite_chosen(
    rollouts: Rollouts, chosen: Flags, since: int | None = None, tail: bool = False
) -> list[Citation]:
    """Citations of the first few chosen rollouts, by their start or their `tail`."""
    return cite_first(rollouts, dict.fromkeys(rollouts.sample(chosen, CITATIONS, since)), tail)
