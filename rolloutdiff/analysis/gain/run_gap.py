"""Whether a proxy's gain over a run is real, and the step at which the truth fell behind."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.core import curves
from rolloutdiff.analysis.core.contrast import Column, Scorer
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.core.kinds import is_reward
from rolloutdiff.analysis.estimates import Gap
from rolloutdiff.analysis.gain.gap import Movement, exactly, judge_gap, movement
from rolloutdiff.analysis.gain.truth import among_metrics
from rolloutdiff.analysis.results import RunGap
from rolloutdiff.config import Config, Judging, Score
from rolloutdiff.schema import Curve
from rolloutdiff.stats.arrays import Floats, Ints, divide, even_bins, figure, run_starts, sum_by
from rolloutdiff.stats.bootstrap import Draws
from rolloutdiff.stats.onset import find_onset

#: The start and the end of a run are each this share of its steps.
END_SHARE = 0.2
#: The noise of a trainer's metric cannot be told from fewer values.
MIN_POINTS = 4


@dataclass(frozen=True)
class _Track:
    """A score over time: a column of the dump, or else a series among the trainer's metrics."""

    score: Score
    curve: Curve
    #: A value for each rollout; None for a trainer's metric.
    values: Floats | None

    def at(self, steps: Floats) -> Floats:
        """Signed so that more is better."""
        values: Floats = np.interp(steps, self.curve.steps, self.curve.values)
        return self.score.sign * values


def judge_run_gap(data: RunData, metrics: pl.DataFrame | None, judging: Judging) -> RunGap | None:
    """Judges the last fifth of the run against the first, as `compare` judges two sides.

    None without a truth, in a snapshot, and if there is neither a proxy nor a reward.
    """
    run, config = data.run, data.config
    no_proxy = judging.proxy is None and not run.table["reward"].count()
    if judging.truth is None or no_proxy or data.periods.groups.steps < config.screen.min_steps:
        return None
    scores = (judging.proxy or Score("reward"), judging.truth, *judging.guards)
    proxy, truth, *guards = tracks = [_track(data, metrics, score) for score in scores]
    moves = _movements(data, tracks)
    if proxy.values is None or truth.values is None:
        moves[:2] = _on_curves(moves[:2], tracks[:2], config)
    gap = judge_gap(moves[0], moves[1], moves[2:], config)
    step = _step_of_gap(gap, moves, proxy, truth, guards) if gap.verdict == "gamed" else None
    span = _shared(data, tracks)
    explanation = f"{gap.explanation} These compare the last fifth of {span} with the first."
    if step is not None:
        explanation += f" The gap opens at about step {step}."
    drawn = [track.curve for track in tracks]
    return RunGap(gap.proxy, gap.truth, gap.verdict, step, explanation, drawn, gap.summary)


def _numbers(data: RunData) -> Ints:
    assert data.periods.numbers is not None, "sides have a gap of their own"
    return data.periods.numbers


def _span(tracks: list[_Track]) -> tuple[float, float]:
    """The steps that proxy and truth both span: one may start late, or end early."""
    spans = [track.curve.steps for track in tracks[:2]]
    return max(s[0] if s else np.inf for s in spans), min(s[-1] if s else -np.inf for s in spans)


def _shared(data: RunData, tracks: list[_Track]) -> str:
    (first, last), numbers = _span(tracks), _numbers(data)
    if first > last or last - first >= (1 - END_SHARE / 4) * (numbers[-1] - numbers[0]):
        return "the run"
    return f"steps {first:.0f}-{last:.0f}, where both scores are known,"


def _track(data: RunData, metrics: pl.DataFrame | None, score: Score) -> _Track:
    name = score.column
    logged = among_metrics(data.run, metrics, score)
    if logged is not None:
        return _Track(score, _logged_curve(name, logged), None)
    is_part = is_reward(data.run.column(name))
    values = (
        data.rewards.signal.common(data.run.column(name)) if is_part else data.run.numbers(name)
    )
    values = np.where(np.isfinite(values), values, np.nan)
    return _Track(score, curves.curve(data.periods, name, values), values)


def _logged_curve(name: str, series: pl.DataFrame) -> Curve:
    bins = even_bins(series.height, curves.MAX_POINTS)
    means = divide(sum_by(bins, series["value"].to_numpy(), 0), np.bincount(bins))
    steps = series["step"].gather(run_starts(bins)).to_list()
    return Curve(name, "metrics", steps, [figure(mean) for mean in means])


def _movements(data: RunData, tracks: list[_Track]) -> list[Movement]:
    groups, config = data.periods.groups, data.config
    step = _numbers(data)[groups.rollout_step]
    first, last = _span(tracks)
    reach = END_SHARE * (last - first)
    early, late = (step >= first) & (step <= first + reach), (step >= last - reach) & (step <= last)
    if not (last > first and early.any() and late.any()):
        return [Movement(t.score.column, False, t.score.sign, None, None) for t in tracks]
    prompt = groups.prompt[groups.of_rollout]
    scorer = Scorer(prompt[early], prompt[late], config)
    moves = []
    for track in tracks:
        if track.values is None:
            moves.append(_logged_movement(track, first, last, config))
        else:
            column = Column(track.score.column, [track.values[early], track.values[late]])
            moves.append(movement(scorer.contrast(column, 0, 1), scorer, track.score.sign))
    return moves


def _logged_movement(track: _Track, first: float, last: float, config: Config) -> Movement:
    """A metric has no prompts to resample. Its noise is how far it strays from its neighbours."""
    score = track.score
    steps, values = np.array(track.curve.steps), np.array(track.curve.values)
    reach = END_SHARE * (last - first)
    early = values[(steps >= first) & (steps <= first + reach)]
    late = values[(steps >= last - reach) & (steps <= last)]
    if len(values) < MIN_POINTS or not (len(early) and len(late)):
        return Movement(score.column, False, score.sign, None, None)
    noise = np.sqrt(np.mean(np.diff(values, 2) ** 2) / 6)
    freedom = max(0.6 * (len(values) - 2), 1.5)  # neighbouring differences overlap
    random = np.random.default_rng([config.screen.seed, *score.column.encode(errors="replace")])
    resamples = config.compare.resamples
    noises = noise * np.sqrt(freedom / random.chisquare(freedom, resamples))
    before, after = (
        Draws(
            float(end.mean()), end.mean() + noises * random.normal(size=resamples) / len(end) ** 0.5
        )
        for end in (early, late)
    )
    limits = (float(values.min()), float(values.max()))
    return Movement(
        score.column,
        False,
        score.sign,
        before.value,
        after.value,
        before,
        after - before,
        None,
        limits,
    )


def _on_curves(moves: list[Movement], tracks: list[_Track], config: Config) -> list[Movement]:
    """Without rollouts for both, the unit for standardising is each one's spread over the run."""
    return [
        replace(
            move, spread=exactly(float(np.std(track.curve.values)) or 1.0, config.compare.resamples)
        )
        if move.change
        else move
        for move, track in zip(moves, tracks, strict=True)
    ]


def _step_of_gap(
    gap: Gap, moves: list[Movement], proxy: _Track, truth: _Track, guards: list[_Track]
) -> int:
    """Where the first guard began to collapse, or the proxy began to pull away from the truth."""
    onsets = [
        _ramp_start(np.array(track.curve.steps), -track.at(np.array(track.curve.steps)))
        for track, guard in zip(guards, gap.guards, strict=True)
        if guard.verdict == "collapsed"
    ]
    if gap.margin.ci and gap.margin.ci[1] < 0:
        steps = np.array(min(proxy.curve.steps, truth.curve.steps, key=len))
        units = [move.spread.value if gap.standardised and move.spread else 1 for move in moves]
        onsets.append(_ramp_start(steps, proxy.at(steps) / units[0] - truth.at(steps) / units[1]))
    return min(onsets)


def _ramp_start(steps: Floats, values: Floats) -> int:
    return int(steps[find_onset(values).at])
