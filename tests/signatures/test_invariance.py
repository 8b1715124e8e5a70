"""No finding depends on the order of rows, the reward's units, names or kept template tokens."""

from functools import cache

import polars as pl
import pytest

from scripts.calibration.pathologies import pathological_run
from scripts.calibration.pathologies.faults import ROLLOUT_FAULTS
from tests.signatures.helpers import diagnosed, load
from tests.signatures.sums import as_dump, sums
from tests.signatures.test_audit import FAULTS

reward, prompt = pl.col("reward"), pl.col("prompt")
ENVIRONMENT = prompt.str.len_chars() % 2
CHANGES = {
    "reordered": lambda rows: rows.sort(-pl.col("step"), prompt.str.reverse(), maintain_order=True),
    "smaller": lambda rows: rows.with_columns(pl.col("^(reward|advantage)$") * 1e-3),
    "larger": lambda rows: rows.with_columns(pl.col("^(reward|advantage)$") * 250),
    "shifted": lambda rows: rows.with_columns(reward - 3 * reward.max()),
    "renamed": lambda rows: rows.with_columns(env=pl.format("z{}", 1 - ENVIRONMENT)),
    "stop token": lambda rows: rows.with_columns(pl.col("completion") + "<|im_end|>"),
}
AUDITED = ["only the end is read", "the batch is reordered", "workers share a seed"]
AUDITED += ["completions are one group off", "a second start token"]
NAMES = [*ROLLOUT_FAULTS, *AUDITED]


def findings(rows):
    found = diagnosed(load(rows)).findings
    return [(f.signature_id, f.severity, f.first_step, f.end_step, f.also) for f in found]


@cache
def planted(name):
    if name in ROLLOUT_FAULTS:
        rows = pathological_run(name, 20_000, steps=60).rollouts
    else:
        rows = sums()
        for columns in FAULTS[name][0]:
            rows = rows.with_columns(**columns)
        rows = as_dump(rows)
    rows = rows.with_columns(env=pl.format("a{}", ENVIRONMENT))
    return rows, findings(rows)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in NAMES
        if name not in ("EVAL_DIVERGENCE", "PLATEAU")  # These need metrics, or a longer run.
    ],
)
def test_findings_stay_the_same(name, change):
    rows, expected = planted(name)
    assert findings(CHANGES[change](rows)) == expected != []
