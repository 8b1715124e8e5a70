"""Every number in the sentences of findings and of the gap. One that no rule reads is a failure."""

import re

import numpy as np

from rolloutdiff.numbers import amount, number, percent
from tests.analysis.figures.rollouts import ALWAYS, Figure
from tests.analysis.figures.sides import paired_levels

_SIBLINGS = "from rollouts o where (o.step, o.group_id) = (rollouts.step, rollouts.group_id))"
TIED = f"(select max(reward) - min(reward) < 1e-6 {_SIBLINGS}"
#: The name of a series that is made from the dump -> its value for a rollout.
SERIES = {
    "the share of tied groups": TIED,
    "the truncated share": "truncated",
    "the reward's spread within groups": f"(select stddev_samp(reward) {_SIBLINGS}",
}
FIGURE, STEPS = r"(-?\d[\d.,]*(?:e-\d+)?%?|[<>][\d.]+%)", r"steps? (\d+)(?:-(\d+))?"
RULES = []


def reads(pattern):
    """A rule gives, for a match, pairs of a figure as it is written and its true value."""
    return lambda rule: RULES.append((re.compile(pattern), rule))


def _steps(first, last):
    return int(first), int(last or first)


def _level(run, name, steps):
    value = SERIES.get(name) or run.column(name)
    return run.mean(value, steps) if value else run.logged(name, steps)


def _subject(run, result, finding, match):
    """A score that is named just before its move, and otherwise the finding's own series."""
    named = re.search(r"(\S+?):?(?: it)? (?:rose|fell|went) $", match.string[: match.start()])
    known = {course.name for course in result.run.courses}
    if named and (run.column(named[1]) or named[1] in known or "/" in named[1]):
        return named[1]
    return finding.evidence["series"]


@reads(rf"In {STEPS}, event (\d+) \(.*\) was (?:in|at) {FIGURE}(?: of rollouts)?\.")
def _event(run, result, finding, match):
    event = result.events[int(match[3]) - 1]
    yield match[4], run.mean(run.value(event), _steps(match[1], match[2]), run.where(event))


@reads(rf"from {FIGURE} in {STEPS} to {FIGURE} in {STEPS}")
def _move(run, result, finding, match):
    name = _subject(run, result, finding, match)
    yield match[1], _level(run, name, _steps(match[2], match[3]))
    yield match[4], _level(run, name, _steps(match[5], match[6]))


@reads(rf"from a peak of {FIGURE} to {FIGURE} in {STEPS}")
def _fall_from_a_peak(run, result, finding, match):
    """The peak is the highest median of eight points running, up to the alert."""
    name, dates = finding.evidence["series"], finding.curves[0].steps
    spans = [(a, b - 1) for a, b in zip(dates, [*dates[1:], ALWAYS[1]], strict=True)]
    points = [_level(run, name, span) for span in spans if span[0] <= finding.alert_step]
    yield match[1], max(np.median(points[at : at + 8]) for at in range(len(points) - 7))
    yield match[2], _level(run, name, _steps(match[3], match[4]))


def _during(finding):
    return finding.first_step, finding.end_step - 1 if finding.end_step else ALWAYS[1]


@reads(rf"tie in {FIGURE} of {FIGURE} groups \({FIGURE}\)")
def _ties(run, result, finding, match):
    query = f"select sum(mean), count(*), avg(mean) from {run.by_group(TIED)}"
    counts = run.row(f"{query} where period between ? and ?", *_during(finding))
    yield from zip(match.groups(), counts, strict=True)


@reads(rf"{FIGURE} of groups tie at a high reward")
def _saturated(run, result, finding, match):
    low, high = run.row("select quantile_disc(reward, [0.01, 0.99]) from rollouts")[0]
    yield match[1], run.mean(f"{TIED} and reward >= {low + 0.8 * (high - low)}", _during(finding))


@reads(rf"{FIGURE} of completions are cut off|it averages {FIGURE}(?=\.)")
def _mean_since_the_onset(run, result, finding, match):
    yield match[1] or match[2], _level(run, finding.evidence["series"], _during(finding))


@reads(rf"earn more \(r = {FIGURE}\)")
def _length_pays(run, result, finding, match):
    """The mean correlation within groups, among rollouts that are equally right."""
    truth = run.column(result.truth.column) if result.truth else "0"
    low, high = run.row("select quantile_disc(reward, [0.01, 0.99]) from rollouts")[0]
    query = (
        f"select sum(r * size) / sum(size) from (select count(*) as size, corr(length, "
        f"round(greatest(least(reward, {high}), {low}), 6)) as r from rollouts "
        f"where step between ? and ? group by step, group_id, {truth} + 0) where isfinite(r)"
    )
    yield match[1], run.row(query, *_during(finding))[0]


@reads(rf"`(\w+)` is {FIGURE} for every rollout at {STEPS}")
def _outage(run, result, finding, match):
    query = f"select distinct {run.column(match[1])} from rollouts where step between ? and ?"
    for (value,) in run.rows(query, *_steps(match[3], match[4])):
        yield match[2], value


@reads(r"(?:[Ff]rom|by|since) step \d+")
def _date(run, result, finding, match):
    step = match[0].rpartition(" ")[2]
    yield step, finding.end_step if match[0].startswith("by") else finding.first_step


def _written(value, like):
    """The ways to write a value, which may lie on the boundary of a rounding."""
    write = percent if like.endswith("%") else number
    ways = {write(value * nudge) for nudge in (1 - 1e-5, 1, 1 + 1e-5)}
    return ways | {way.replace(",", "") for way in ways}


def sentences(run, result):
    for finding in result.findings:
        unread, about = finding.explanation, f"{finding.signature_id}: {finding.explanation}"
        for pattern, rule in RULES:
            for match in pattern.finditer(unread):
                for said, value in rule(run, result, finding, match):
                    ways = _written(value, said)
                    yield Figure("sentence", said, said if said in ways else min(ways), about)
            unread = pattern.sub("", unread)
        yield Figure("sentence", re.findall(r"(?<![\w/])\d\S*", unread), [], about)


def citations(run, result):
    for finding in result.findings:
        early = [
            cited.step for cited in finding.citations if cited.step < (finding.first_step or 0)
        ]
        yield Figure("citations", early, [], f"{finding.signature_id}: from before its onset")
        if any(action.startswith("Read") for action in finding.suggested_actions):
            yield Figure("citations", bool(finding.citations), True, finding.signature_id)


def gap(run, result):
    """The last fifth of the run against the first."""
    if result.gap is None:
        return
    first, last = result.run.first_step, result.run.last_step
    ends = (first, first + (last - first) / 5), (last - (last - first) / 5, last)
    moves = re.findall(r"(\w+) moved by (\S+( points)?)", result.gap.explanation)
    yield Figure("sentence", [move[0] for move in moves], [result.gap.proxy, result.gap.truth])
    for name, said, rate in moves:
        levels = paired_levels(run, run.column(name), ends)
        yield Figure("sentence", said, amount(levels["b"] - levels["a"], bool(rate)), name)
