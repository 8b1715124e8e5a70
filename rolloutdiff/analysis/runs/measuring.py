"""One behaviour in one run, as a cell of the table."""

from __future__ import annotations

from dataclasses import replace

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure.behaviour import Behaviour
from rolloutdiff.analysis.measure.measurement import measure
from rolloutdiff.analysis.runs.results import InRun
from rolloutdiff.analysis.screen.screening import is_sizeable, screen_alone
from rolloutdiff.analysis.verdict.records import series_of
from rolloutdiff.features.naming import is_feature
from rolloutdiff.stats.arrays import figure, known

#: The members of a family that are named for each run.
COMMONEST = 3


def cell_of(
    name: str, data: RunData, features: list[str], level: float, is_family: bool = False
) -> InRun:
    """Of any of the features, or of one measure, in the run with this name.

    It has changed if its p-value is at most `level` and the change is of practical size. One that
    the run's own scan found has passed a harder test, so its `level` is 1.
    """
    if not (is_feature(features[0]) or features[0] in data.measures):
        return InRun(name)
    behaviour, periods, test = Behaviour.named(data, features), data.periods, None
    if len(periods) >= data.config.screen.min_steps:
        test = screen_alone(data, features[0], behaviour.values)
        if (
            test.z
            and test.p_value <= level
            and (level == 1 or is_sizeable(data, behaviour.values, test))
        ):
            behaviour = replace(behaviour, change=test)
    found = measure(data, behaviour)
    mix = found.prompt_mix.verdict if found.prompt_mix else None
    late, index = periods.during(found.after.window), data.run.index
    counts = {each: int(late[index.carriers(each)].sum()) for each in features if is_family}
    return InRun(
        name,
        changed=None if test is None or mix == "confounded" else mix == "policy",
        before=known(found.before.value) if len(periods) > 1 else None,
        after=known(found.after.value),
        onset_step=periods.date(found.trend.onset) if found.trend else None,
        shape=found.trend.shape if found.trend else None,
        peak=known(found.peak.value) if found.trend else None,
        after_ci=found.after.ci,
        change_ci=found.change_ci,
        p_value=figure(test.p_value) if test else None,
        prompts_explain=mix not in (None, "policy"),
        reward=found.reward if behaviour.is_feature else None,
        commonest=sorted(filter(counts.get, counts), key=lambda f: (-counts[f], f))[:COMMONEST],
        series=series_of(data, found),
    )
