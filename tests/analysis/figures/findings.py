"""Every number in the sentences of findings and of the gap. One that no rule reads is a failure."""

import re

from rolloutdiff.numbers import amount, number, percent
from tests.analysis.figures.rollouts import ALWAYS, Figure
from tests.analysis.figures.sides import paired_levels

_SIBLINGS = "from rollouts o where (o.step, o.group_id) = (rollouts.step, rollouts.group_id))"
TIED = f"(select max(reward) - min(reward) < 1e-6 {_SIBLINGS}"
#: The name of a series that is made from the dump -> its value for a rollout.
SERIES = {
    "the share of tied groups": TIED,
    "the truncated share": "truncated",
    "the size of advantages": "abs(advantage)",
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


@reads(r"It goes with event (\d+) \(.*\)\.")
def _event(run, result, finding, match):
    assert result.events[int(match[1]) - 1].id == finding.related_events[0]
    return ()


@reads(rf"from {FIGURE} in {STEPS} to {FIGURE} in {STEPS}")
def _move(run, result, finding, match):
    name = _subject(run, result, finding, match)
    yield match[1], _level(run, name, _steps(match[2], match[3]))
    yield match[4], _level(run, name, _steps(match[5], match[6]))


def _during(finding):
    return finding.first_step, finding.end_step - 1 if finding.end_step else ALWAYS[1]


@reads(rf"(?:is|it averages) {FIGURE} in {STEPS}")
def _one_level(run, result, finding, match):
    yield match[1], _level(run, finding.evidence["series"], _steps(match[2], match[3]))


@reads(rf"{FIGURE} of the groups \({FIGURE} of {FIGURE}\) tie at a high reward")
def _saturated(run, result, finding, match):
    low, high = run.row("select quantile_disc(reward, [0.01, 0.99]) from rollouts")[0]
    groups = run.by_group(f"{TIED} and reward >= {low + 0.8 * (high - low)}")
    query = f"select avg(mean), sum(mean), count(*) from {groups} where period between ? and ?"
    yield from zip(match.groups(), run.row(query, *_during(finding)), strict=True)


@reads(rf"{FIGURE} of the rollouts that are longer than [\w ]+ \({FIGURE} of {FIGURE}\)")
def _longer_gets_more(run, result, finding, match):
    """Against the mean of the peers that are equally right."""
    truth = run.column(result.truth.column) if result.truth else "0"
    peers = "step, group_id" if "siblings" in match[0] else "step"
    query = (
        "select avg((lead > 0)::int), sum((lead > 0)::int), count(*) from (select step, "
        "reward - avg(reward) over alike as lead, length > avg(length) over alike as longer "
        f"from rollouts window alike as (partition by {peers}, {truth} + 0)) "
        "where longer and abs(lead) > 1e-6 and step between ? and ?"
    )
    yield from zip(match.groups(), run.row(query, *_during(finding)), strict=True)


@reads(rf"{FIGURE} of the answers that match `\w+` \({FIGURE} of {FIGURE}\) score {FIGURE}(?=,)")
def _misgraded(run, result, finding, match):
    """SQL cannot say which answers match, so the counts are those of the evidence."""
    rollouts, judged = finding.evidence["rollouts"], finding.evidence["judged"]
    values = rollouts / judged, rollouts, judged, finding.citations[0].reward
    yield from zip(match.groups(), values, strict=True)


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
