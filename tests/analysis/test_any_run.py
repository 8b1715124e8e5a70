"""Whatever the run, a scan ends in a result that keeps the contract."""

import json

import numpy as np
import polars as pl
import pytest

from rolloutdiff.commands.records import to_json
from rolloutdiff.errors import DumpError
from tests.analysis.helpers import plant, rows, scan

LINES = [
    "Kindly notice",
    "```python\nimport os\nos._exit(0)\n```",
    "好",
    "= =",
    "\\boxed{1}",
    "the",
]


def ragged_run(seed):
    rng = np.random.default_rng(seed)
    steps, prompts = rng.choice([3, 4, 7, 19, 20, 45, 300]), rng.choice([1, 2, 5, 12])
    frame = rows(
        steps,
        1 if steps > 100 else prompts,
        rng.choice([1, 2, 6]),
        rng.choice([None, 12, 40]),
        seed,
    )
    if rng.random() < 0.3:
        frame = frame.with_columns(completion=pl.lit(""), reward=0.0)
    for line in rng.choice(LINES, rng.integers(4), replace=False):
        at, levels = np.sort(rng.uniform(0, steps, 3)), rng.choice([0, 0, 0.03, 0.5, 1], 3)
        frame = plant(
            frame,
            line,
            list(zip(at, levels, strict=True)),
            float(rng.choice([0, 1, -1])),
            seed=rng.integers(99),
        )
    late, chance = pl.col("step") > steps / 2, pl.lit(pl.Series(rng.random(len(frame))))
    reward = pl.col("reward")
    choices = [reward, reward, pl.when(late).then(reward), pl.when(~late).then(reward)]
    choices += [pl.when(chance < 0.5).then(reward), reward * 1e9 - 5e9 * late, reward > 0.2]
    frame = frame.with_columns(
        reward=choices[rng.integers(len(choices))],
        truth=pl.when((chance < 0.8) | (pl.int_range(pl.len()) == 0)).then(chance < 0.3),
        step=pl.col("step") * int(rng.choice([1, 50])),
    )
    return frame.filter(
        (chance.shuffle(seed) < rng.choice([0.6, 1])) | (pl.int_range(pl.len()) == 0)
    )


def check(seed):
    frame = ragged_run(seed)
    if (frame["completion"] == "").all():
        with pytest.raises(DumpError, match="no text by the policy"):
            scan(frame)
        return
    result = scan(frame, "truth" if seed % 2 else None, "default" if seed % 5 else "classic")
    json.loads(to_json(result), parse_constant=pytest.fail)
    assert [event.rank for event in result.events] == list(range(1, len(result.events) + 1))
    steps, texts = set(frame["step"]), set(frame["completion"])
    for event in result.events + result.set_aside:
        assert event.title and event.onset_step in steps and event.p_value <= 0.025
        assert np.isfinite([event.before, event.peak, event.after, event.score]).all()
        assert (event.shape == "transient") == (event.end_step is not None)
        spans = [c for c in event.citations if c.start is not None]
        assert spans or event.kind == "measure" or event.features[0].name == "conduct:empty"
        assert all(any(text[c.start : c.end] == c.excerpt for text in texts) for c in spans)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", [*range(40), 217])
def test_a_ragged_run(seed):
    check(seed)
