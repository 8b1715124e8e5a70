"""Whether a proxy's gain is real: the truth must keep up with it, and the guards must hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.core.contrast import Contrast, Scorer, direction, estimate
from rolloutdiff.analysis.estimates import Estimate, Gap, GapVerdict, Guard, with_interval
from rolloutdiff.config import Config, GapSettings
from rolloutdiff.numbers import amount
from rolloutdiff.stats.arrays import Floats
from rolloutdiff.stats.bootstrap import Draws

UNKNOWN = Estimate(None, None)
UNSURE = "Cannot tell whether a gain is real"
#: Two columns share a scale if the ends of their ranges differ by less than this share of both.
SAME_RANGE = 0.2


@dataclass(frozen=True)
class Movement:
    """How a score moved. The draws are None if there is too little of it to tell."""

    name: str
    is_rate: bool
    #: -1 if lower is better.
    sign: int
    a: float | None
    b: float | None
    before: Draws | None = None
    change: Draws | None = None
    #: Its standard deviation, and its lowest and highest values.
    spread: Draws | None = None
    limits: tuple[float, float] = (0.0, 0.0)

    @property
    def gain(self) -> Draws | None:
        return self.change and self.change * self.sign


def movement(contrast: Contrast, scorer: Scorer, sign: int) -> Movement:
    a, b = contrast.a.level, contrast.b.level
    if contrast.change is None:
        return Movement(contrast.name, contrast.is_rate, sign, a, b)
    values = np.concatenate(contrast.rollouts)
    return Movement(
        contrast.name,
        contrast.is_rate,
        sign,
        a,
        b,
        before=scorer.bootstrap.level(contrast.a, contrast.name + " before"),
        change=contrast.change,
        spread=_spread(contrast, scorer),
        limits=(float(np.nanmin(values)), float(np.nanmax(values))),
    )


def _spread(contrast: Contrast, scorer: Scorer) -> Draws:
    """The standard deviation of rollouts within a side; over both, if each side is constant."""
    overall = np.concatenate(contrast.rollouts)
    deviations = [values - np.nanmean(values) for values in contrast.rollouts]
    if np.nanmax(np.abs(np.concatenate(deviations))) <= 1e-9 * np.nanmax(np.abs(overall)):
        return exactly(float(np.nanstd(overall)) or 1.0, scorer.config.compare.resamples)
    first, second = (
        scorer.bootstrap.level(squares, contrast.name + " spread")
        for squares in scorer.means([values**2 for values in deviations])
    )
    variance = (first + second) * 0.5
    floor = variance.value / 100
    return Draws(variance.value**0.5, np.sqrt(np.maximum(variance.samples, floor)))


def exactly(value: float, resamples: int) -> Draws:
    return Draws(value, np.full(resamples, value))


def judge_gap(proxy: Movement, truth: Movement, guards: Sequence[Movement], config: Config) -> Gap:
    settings, confidence = config.gap, config.compare.confidence
    checked = [_guard(guard, settings, confidence) for guard in guards]
    gained, kept = proxy.gain, truth.gain
    proxy_gain, truth_gain = (estimate(g, confidence) if g else UNKNOWN for g in (gained, kept))
    if gained is None or kept is None:
        lacking = " and ".join(score.name for score in (proxy, truth) if score.gain is None)
        explanation = f"There are too few values of {lacking} to tell whether a gain is real."
        return _unjudged(proxy.name, truth.name, proxy_gain, truth_gain, checked, explanation)

    standardised = not same_scale(proxy.limits, truth.limits, settings)
    if standardised and proxy.spread and truth.spread:
        gained, kept = gained / proxy.spread, kept / truth.spread
    margin = estimate(kept - gained * settings.min_ratio, confidence)
    ratio = estimate(kept / gained, confidence) if gained.value else UNKNOWN
    if direction(proxy_gain) == "indistinguishable":
        ratio = Estimate(ratio.value, None)
    verdict, summary, reason = _verdict(proxy_gain, truth_gain, margin, checked, settings)
    if standardised and verdict == "gamed" and _may_be_noise(proxy, truth, checked, config):
        verdict, summary = "inconclusive", UNSURE
        reason = (
            "the truth fell behind in standard deviations, but not clearly as a share of its range"
        )
    figures = f"{_moved(proxy, confidence)}; {_moved(truth, confidence)}."
    is_plain = not standardised and direction(proxy_gain) == "up"
    if is_plain and ratio.ci and ratio.value is not None and ratio.value >= 0:
        low, high = ratio.ci
        figures += f" The truth gained {ratio.value:.0%} ({low:.0%} to {high:.0%}) as much."
    if standardised:
        figures += " Their scales differ, so the gains were standardised before comparing them."
    return Gap(
        verdict=verdict,
        explanation=f"{summary}: {reason}. {figures}" if reason else f"{summary}. {figures}",
        summary=f"{summary}.",
        proxy=proxy.name,
        truth=truth.name,
        proxy_gain=proxy_gain,
        truth_gain=truth_gain,
        standardised=standardised,
        scaled_proxy_gain=estimate(gained, confidence),
        scaled_truth_gain=estimate(kept, confidence),
        gap=estimate(gained - kept, confidence),
        ratio=ratio,
        margin=margin,
        guards=checked,
    )


def is_gamed(least_gain: float, most_margin: float) -> bool:
    """The one test for "gamed": the proxy surely gained, and the truth surely fell short.

    The margin is the truth's gain less its due share of the proxy's. Both are ends of intervals.
    """
    return bool(least_gain > 0 and most_margin < 0)


def same_scale(
    first: tuple[float, float], second: tuple[float, float], settings: GapSettings
) -> bool:
    """Both lie between 0 and 1, or they have nearly the same range."""
    if settings.scale != "auto":
        return settings.scale == "same"
    ends: Floats = np.array([first, second])
    if ends.min() >= 0 and ends.max() <= 1:
        return True
    return bool(np.abs(ends[0] - ends[1]).max() <= SAME_RANGE * np.ptp(ends))


def _may_be_noise(proxy: Movement, truth: Movement, guards: list[Guard], config: Config) -> bool:
    """Whether a truth that clearly gained may lag only because it is noisier than the proxy.

    A judge's 0 or 1 has a large standard deviation beside a smooth score of the same thing.
    """
    gained, kept = proxy.gain, truth.gain
    if not (gained and kept) or any(guard.verdict == "collapsed" for guard in guards):
        return False
    proxy_range, truth_range = (high - low for low, high in (proxy.limits, truth.limits))
    margin = kept * proxy_range - gained * truth_range * config.gap.min_ratio
    confidence = config.compare.confidence
    return kept.interval(confidence)[0] > 0 and margin.interval(confidence)[1] >= 0


def _unjudged(
    proxy: str, truth: str, gained: Estimate, kept: Estimate, guards: list[Guard], explanation: str
) -> Gap:
    unknown = dict.fromkeys(
        ("scaled_proxy_gain", "scaled_truth_gain", "gap", "ratio", "margin"), UNKNOWN
    )
    return Gap(
        "inconclusive",
        explanation,
        proxy,
        truth,
        gained,
        kept,
        False,
        guards=guards,
        summary=f"{UNSURE}.",
        **unknown,
    )


def _guard(guard: Movement, settings: GapSettings, confidence: float) -> Guard:
    """It has collapsed only if its whole interval is past the tolerance."""
    gain, before = guard.gain, guard.before
    if gain is None or before is None:
        return Guard(guard.name, guard.a, guard.b, UNKNOWN, "inconclusive")
    slack = gain + abs(before) * settings.guard_tolerance
    relative = estimate(gain / abs(before), confidence) if before.value else UNKNOWN
    if slack.interval(confidence)[1] < 0:
        return Guard(guard.name, guard.a, guard.b, relative, "collapsed")
    return Guard(
        guard.name, guard.a, guard.b, relative, "held" if slack.value >= 0 else "inconclusive"
    )


def _verdict(
    proxy: Estimate, truth: Estimate, margin: Estimate, guards: list[Guard], settings: GapSettings
) -> tuple[GapVerdict, str, str]:
    """The verdict, the same in words, and its reason."""
    proxy_moved, truth_moved = direction(proxy), direction(truth)
    bar = f"{settings.min_ratio:.0%} of the proxy's gain"
    collapsed = "; ".join(_worsened(guard) for guard in guards if guard.verdict == "collapsed")
    if proxy_moved == "up" and collapsed:
        return "gamed", "The gain is gamed", collapsed
    if proxy.ci and margin.ci and is_gamed(proxy.ci[0], margin.ci[1]):
        return "gamed", "The gain is gamed", f"the truth is clearly short of {bar}"
    if proxy_moved == truth_moved == "indistinguishable":
        but = f", but {collapsed}" if collapsed else ""
        return "no_change", f"Neither the proxy nor the truth clearly moved{but}", ""
    if proxy_moved == truth_moved == "down":
        return "inconclusive", "There is no gain", "the proxy and the truth both got worse"
    doubtful = " and ".join(guard.column for guard in guards if guard.verdict != "held")
    if truth_moved == "down":
        doubt = "the truth got worse, and the proxy did not clearly gain"
    elif truth_moved != "up":
        doubt = "the truth did not clearly gain"
        doubt += f", nor is it clearly short of {bar}" if proxy_moved == "up" else ""
    elif (margin.value or 0.0) < -1e-12:
        doubt = f"the truth gained, but may be short of {bar}"
    elif (truth.value or 0.0) < settings.min_gain:
        doubt = f"the truth gained less than min_gain, {settings.min_gain:g}"
    elif doubtful:
        doubt = collapsed or f"the guard {doubtful} may not have held"
    else:
        held = ", and the guards held" if guards else ""
        return "real", "The gain is real", f"the truth kept up with the proxy{held}"
    return "inconclusive", UNSURE, doubt


def _worsened(guard: Guard) -> str:
    first, last = (amount(level or 0.0, False, change=False) for level in (guard.a, guard.b))
    return f"the guard {guard.column} got much worse, from {first} to {last}"


def _moved(score: Movement, confidence: float) -> str:
    change = estimate(score.change, confidence) if score.change else UNKNOWN
    way = " (lower is better)" if score.sign < 0 else ""
    return f"{score.name}{way} moved by {with_interval(change, score.is_rate)}"
