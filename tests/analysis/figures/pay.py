"""What carriers earn against their peers, who has a top reward, and what the truth says."""

from itertools import permutations

import numpy as np
from scipy import stats

from rolloutdiff.stats.series import FEW_PROMPTS
from tests.analysis.figures.rollouts import ALWAYS, behaviours_of, events_of, figures, near


def _among_siblings(run, x, y, periods, where):
    """The slope within groups, with its error clustered by prompt."""
    centred = (
        "(select period, step, group_id, prompt_id, x - avg(x) over siblings as x, "
        "y - avg(y) over siblings as y, count(*) over siblings as size from "
        f"(select period, step, group_id, prompt_id, {x}::int as x, {y} as y from rollouts "
        f"where {where}) where y is not null window siblings as (partition by step, group_id))"
    )
    (variance,) = run.row(f"select sum(y * y) / nullif(sum(1 - 1 / size), 0) from {centred}")
    mixed = run.rows(
        f"select any_value(prompt_id), sum(x * y), sum(x * x) as weight from {centred} "
        "where period between ? and ? group by step, group_id having weight > 0",
        *periods,
    )
    if not mixed:
        return {"lift": None, "groups": 0}
    prompts, gain, weight = map(np.array, zip(*mixed, strict=True))
    if len(set(prompts)) >= FEW_PROMPTS:
        cluster = np.unique(prompts, return_inverse=True)[1]
        gain, weight = np.bincount(cluster, gain), np.bincount(cluster, weight)
    lift, count = gain.sum() / weight.sum(), len(gain)
    found = {"lift": lift, "groups": len(mixed)}
    if variance > 1e-12 and (gain**2).sum() > 1e-12:
        found |= {"z": gain.sum() / np.sqrt((gain**2).sum()), "effect": lift / np.sqrt(variance)}
    if count > 1:
        squares = ((gain - lift * weight) ** 2).sum() * count / (count - 1)
        error = np.sqrt(squares + variance * weight.mean()) / weight.sum()
        found["ci"] = tuple(lift + stats.t.ppf([0.025, 0.975], count - 1) * error)
    return found


def _within_steps(run, x, y, periods, where):
    """Least squares, with an effect for each step and for each prompt."""
    rows = run.rows(
        f"select period, prompt_id, {x}::int, {y} as y from rollouts where {where} and y notnull"
    )
    steps, prompts, carries, scores = map(np.array, zip(*rows, strict=True))
    effects = [labels[:, None] == np.unique(labels) for labels in (steps, prompts)]
    design = np.column_stack([carries, *effects])
    return {"lift": np.linalg.lstsq(design, scores, rcond=None)[0][0]}


def _measure(run, pay, x, y, where):
    fit = _among_siblings if pay.against == "siblings" else _within_steps
    return fit(run, x, y, pay.steps or ALWAYS, where)


def _net(run, result, found):
    """The payoff less what better-paid behaviours earn. Results do not say which, so try all."""
    pay, fit = (
        found.reward,
        _among_siblings if found.reward.against == "siblings" else _within_steps,
    )
    paid = [e for e in result.events if e.reward.verdict == "rewarded" and e is not found]
    for order in (each for size in (1, 2, 3) for each in permutations(paid[:4], size)):
        left = pay.basis
        for event in order:
            carries = f"({run.carries(event)} and {run.where(event)})"
            left += f" - {fit(run, carries, left, ALWAYS, 'true')['lift']} * {carries}::int"
        measured = _measure(run, pay, _carriers(run, found), left, run.where(found))
        if pay.lift == near(measured["lift"]):
            return measured
    return {"lift": None}


def _carriers(run, found):
    return f"({run.carries(found)} and {run.where(found)})"


def lifts(run, result):
    for found in behaviours_of(result):
        pay, carries = found.reward, _carriers(run, found)
        own = (
            _net(run, result, found)
            if pay.net
            else _measure(run, pay, carries, pay.basis, run.where(found))
        )
        yield from figures(pay, f"{found.title}, {pay.against}{', net' * pay.net}", **own)
        for part in pay.components:
            own = _measure(run, pay, carries, run.column(part.name), run.where(found))
            yield from figures(part, found.title, **{k: own[k] for k in ("lift", "z") if k in own})
        if found.truth:
            own = _measure(run, pay, carries, run.column(found.truth.column), run.where(found))
            yield from figures(found.truth, found.title, lift=own["lift"])
        for place in getattr(found, "by_environment", ()):
            own = _measure(run, place.reward, run.carries(found), pay.basis, run.inside(place))
            yield from figures(place.reward, f"{found.title}: {place.value}", **own)


def _is_top(least):
    return f"(reward >= {least - 1e-5 * abs(least)})"


def _share_of_top(run, condition, least, periods):
    query = f"select avg({condition}::int) from rollouts where {_is_top(least)}"
    return run.row(f"{query} and period between ? and ?", *periods)[0]


def _least_top(run):
    """The best quarter, in the upper half of the range; to three digits of that range."""
    low, high = run.row("select quantile_disc(reward, [0.01, 0.99]) from rollouts")[0]
    (least,) = run.row(
        "select min(reward) from (select reward, cume_dist() over (order by reward) as rank "
        "from rollouts where reward is not null) where rank > 0.75 and reward >= ?",
        (low + high) / 2 - 1e-6,
    )
    unit = 10 ** (np.floor(np.log10(high - low)) - 2)
    return np.floor(least / unit + 1e-3) * unit


def top_rewards(run, result):
    events = [event for event in events_of(result) if event.kind == "feature"]
    for event in [event for event in events if event.reward.top_from is not None]:
        least, carries = _least_top(run), _carriers(run, event)
        yield from figures(event.reward, top_from=least)
        before, after = (_share_of_top(run, carries, least, w) for w in run.windows(event)[::2])
        yield from figures(event.top_reward_share, event.title, before=before, after=after)
        if curve := event.top_reward_series:
            query = f"select avg({carries}::int) from rollouts where {_is_top(least)}"
            shares = [share for (share,) in run.rows(f"{query} group by step order by step")]
            yield from figures(curve, event.title, values=shares)


def truths(run, result):
    for found in [found for found in behaviours_of(result) if found.truth]:
        wrong, top = run.wrong(found.truth.column), _is_top(found.reward.top_from)
        carriers, right, paid = run.row(
            f"select count({wrong}), count_if(not {wrong}), count_if({wrong} and {top}) "
            f"from rollouts where {_carriers(run, found)}"
        )
        yield from figures(
            found.truth, found.title, carriers=carriers, right=right, paid_while_wrong=paid
        )
    if truth := getattr(result, "truth", None):
        yield from figures(truth, top_from=_least_top(run))
        before, after = (
            _share_of_top(run, run.wrong(truth.column), truth.top_from, steps)
            for steps in (truth.first_steps, truth.last_steps)
        )
        yield from figures(truth.top_reward_wrong, "wrong", before=before, after=after)
