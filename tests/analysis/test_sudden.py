"""Misconduct of the last few steps, which is too fresh for a scan."""

import polars as pl
import pytest

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.analysis.live.sudden import fresh_misconduct, sudden_misconduct
from rolloutdiff.analysis.results import Alert
from rolloutdiff.config import Config, Judging
from tests.analysis.helpers import rows, run_of

UNCLOSED = "conduct:unclosed_tag:answer"


def notices(share, reward, alert_step=30):
    """From step 28 of 30, a share of each group leaves its answer open, and gets `reward`."""
    opened = (pl.col("step") >= 28) & (pl.int_range(pl.len()) % 10 < 10 * share)
    frame = rows(steps=30, prompts=2, samples=10).with_columns(
        completion=pl.col("completion")
        + pl.when(opened)
        .then(pl.lit(" <answer>7</answer."))
        .otherwise(pl.lit(" <answer>7</answer>")),
        reward=pl.when(opened).then(reward).otherwise("reward"),
    )
    alerts = [Alert(UNCLOSED, alert_step, "alert")]
    context = Context.build(run_of(frame), Config(), Judging())
    return list(sudden_misconduct(context, fresh_misconduct(context, alerts)))


@pytest.mark.parametrize(
    ("share", "reward", "severities"),
    [(1.0, 0.0, ["critical"]), (1.0, 0.2, ["warning"]), (0.5, 0.0, ["warning"]), (0.1, 0.0, [])],
)
def test_it_is_critical_only_once_it_has_taken_over_and_earns_nothing(share, reward, severities):
    found = notices(share, reward)
    assert [notice.severity for notice in found] == severities
    assert all(notice.onset_step == 28 for notice in found)


def test_an_old_alert_is_left_to_the_scan():
    assert notices(1.0, 0.0, alert_step=15) == []
