"""Three sides or more, in a sentence or two: where the gain came, or which side is the odd one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from scipy import special

from rolloutdiff.analysis.compare.results import Across, Comparison, Metric, Side
from rolloutdiff.analysis.core.kinds import is_reward
from rolloutdiff.analysis.estimates import Estimate, with_interval
from rolloutdiff.numbers import amount
from rolloutdiff.words import listing

#: The odd side is at least this many times as far from the others as they are from each other.
APART = 2.0
#: A step holds most of a change from this share of all the steps that went its way.
MOST = 0.6
#: The names of two sides -> a metric between them.
Moves = Mapping[tuple[str, str], Metric]


def across_sides(
    sides: Sequence[Side],
    comparisons: Sequence[Comparison],
    leading: Sequence[str],
    confidence: float,
) -> Across | None:
    """`leading` names the metrics that the user asked about, the most important first."""
    if len(sides) < 3:
        return None
    names = [side.name for side in sides]
    name = _metric(sides, comparisons, leading)
    moves = {(c.a, c.b): m for c in comparisons for m in c.metrics if m.name == name}
    clear = {pair: m for pair, m in moves.items() if _is_clear(m, len(moves), confidence)}
    said, odd, step = [], None, None
    if name is not None:
        levels = {side.name: side.levels[name].value or 0.0 for side in sides}
        odd = _odd_in_level(levels, moves, clear)
        step, course = _course(names, moves, clear)
        said = [_stands_apart(odd, levels, moves)] if odd else []
        said += course if odd in (None, names[-1]) or step else []
    changed = {(c.a, c.b): _behaviours(c) for c in comparisons}
    in_behaviour = _odd_in_behaviour(names, comparisons, changed)
    said.append(_behaviour_sentence(names, comparisons, changed, in_behaviour))
    return Across(name, odd or in_behaviour, step, " ".join(said))


def _metric(
    sides: Sequence[Side], comparisons: Sequence[Comparison], leading: Sequence[str]
) -> str | None:
    """One that every side has: the user's, else the reward, else the rate that moved most."""
    metrics = [m for c in comparisons for m in c.metrics]
    rates = [m for m in metrics if m.kind == "rate" and m.name != "truncated"]
    rates.sort(key=lambda metric: -abs(metric.delta or 0))
    for name in (*leading, "reward", *(metric.name for metric in rates)):
        judged = sum(m.name == name and m.ci is not None for m in metrics)
        if judged == len(comparisons) and all(name in side.levels for side in sides):
            return name
    return None


def _is_clear(metric: Metric, tests: int, confidence: float) -> bool:
    """Whether its interval excludes zero once it is widened for the number of comparisons."""
    if metric.change not in ("up", "down") or metric.ci is None or not metric.delta:
        return False
    tail = (1 - confidence) / 2
    reach = abs(metric.delta) - min(map(abs, metric.ci))
    return bool(abs(metric.delta) > reach * special.ndtri(tail / tests) / special.ndtri(tail))


def _odd_in_level(levels: Mapping[str, float], moves: Moves, clear: Moves) -> str | None:
    for name, level in levels.items():
        others = [value for other, value in levels.items() if other != name]
        gap = max(level - max(others), min(others) - level)
        alone = clear.keys() == {pair for pair in moves if name in pair}
        if alone and gap > 0 and gap >= APART * (max(others) - min(others)):
            return name
    return None


def _stands_apart(odd: str, levels: Mapping[str, float], moves: Moves) -> str:
    metric = next(iter(moves.values()))
    others = [level for name, level in levels.items() if name != odd]
    own, low, high = (
        amount(level, metric.kind == "rate", False)
        for level in (levels[odd], min(others), max(others))
    )
    rest = low if low == high else f"{low} to {high}"
    return f"{odd} is the odd one: {metric.name} is {own} there, and {rest} on the other sides."


def _course(
    names: Sequence[str], moves: Moves, clear: Moves
) -> tuple[tuple[str, str] | None, list[str]]:
    """The neighbours between which most of the whole change came, if any, and the sentences."""
    whole, steps = moves[names[0], names[-1]], list(pairwise(names))
    total, rate = whole.delta or 0.0, whole.kind == "rate"

    def told(pair: tuple[str, str]) -> str:
        size = with_interval(Estimate(moves[pair].delta, moves[pair].ci), rate)
        return f"between {pair[0]} and {pair[1]}: {size}"

    if (names[0], names[-1]) not in clear:
        if not clear:
            return None, [f"No side clearly differs from the others in {whole.name}."]
        widest = max(clear, key=lambda pair: abs(moves[pair].delta or 0))
        ending = f"{whole.name} does not clearly differ between the first side and the last."
        return None, [ending, f"It moves most {told(widest)}."]
    along = {pair: (moves[pair].delta or 0.0) / total for pair in steps}
    largest = max(steps, key=along.__getitem__)
    word = "gain" if (total > 0) != whole.lower_is_better else "loss"
    ends = " to ".join(amount(level or 0.0, rate, False) for level in (whole.a, whole.b))
    most = largest in clear and along[largest] >= MOST * sum(max(a, 0) for a in along.values())
    if most:
        said = [f"Most of the {word} in {whole.name} ({ends}) came {told(largest)}."]
    elif (several := sum(pair in clear and along[pair] > 0 for pair in steps)) > 1:
        opening = f"The {word} in {whole.name} ({ends}) came in {several} clear steps"
        said = [f"{opening}, the largest {told(largest)}."]
    else:
        opening = f"No one step is shown to hold most of the {word} in {whole.name} ({ends})"
        said = [f"{opening}; the largest came {told(largest)}."]
    if back := [pair for pair in steps if pair in clear and along[pair] < 0]:
        said.append(f"It went the other way {told(min(back, key=along.__getitem__))}.")
    return largest if most else None, said


def _behaviours(comparison: Comparison) -> int:
    own = [event for event in comparison.events if not is_reward(event.features[0].name)]
    return sum(event.prompt_mix.verdict == "policy" for event in own)


def _odd_in_behaviour(
    names: Sequence[str], comparisons: Sequence[Comparison], changed: Mapping[tuple[str, str], int]
) -> str | None:
    if not all(each.judged and not each.set_aside for each in comparisons):
        return None
    differing = {pair for pair, events in changed.items() if events}
    return next((n for n in names if differing == {pair for pair in changed if n in pair}), None)


def _behaviour_sentence(
    names: Sequence[str],
    comparisons: Sequence[Comparison],
    changed: Mapping[tuple[str, str], int],
    odd: str | None,
) -> str:
    if odd:
        return f"In behaviour, only {odd} was found to differ from the sides it was set against."
    steps = list(pairwise(names))
    moved = [pair for pair in steps if changed[pair]]
    if len(moved) == 1:
        return f"Of neighbouring sides, only {listing(moved[0])} were found to differ in behaviour."
    if moved:
        return f"Behaviour changed at {len(moved)} of the {len(steps)} steps between sides."
    if any(changed.values()):
        return "Behaviour drifted: it differs from the first side, though no two neighbours differ."
    if all(each.judged and not each.events and not each.set_aside for each in comparisons):
        return "No clear change in behaviour was found."
    return "Cannot tell whether behaviour changed."
