import json
import warnings

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolloutdiff.config import Config, load_config
from rolloutdiff.errors import UsageError
from rolloutdiff.schema import DumpInfo
from rolloutdiff.signatures import run_signatures
from rolloutdiff.store.manifest import TEXT_SCHEMA
from rolloutdiff.store.run import FeatureIndex, Run
from tests.signatures.helpers import IDS, long, ramp, snapshot

BLOWUP = long({"kl": ramp(0.02, 3)})


def outcomes(diagnosis):
    fired = [name for f in diagnosis.findings for name in (f.signature_id, *f.also)]
    skipped = [skip.signature_id for skip in diagnosis.skipped]
    return sorted(fired + skipped + diagnosis.passed + diagnosis.disabled)


def configured(tmp_path, text):
    path = tmp_path / "settings.toml"
    path.write_text(text)
    return run_signatures(None, BLOWUP, load_config(path))


def test_without_input_everything_is_skipped_and_nothing_passes():
    diagnosis = run_signatures(None, None, Config())
    assert [skip.signature_id for skip in diagnosis.skipped] == IDS
    assert all(skip.needs for skip in diagnosis.skipped)


def test_a_short_series_says_how_many_steps_it_needs():
    skipped = run_signatures(None, long({"kl": [0.1] * 5}), Config()).skipped
    needs = {skip.signature_id: skip.needs for skip in skipped}
    assert needs["KL_BLOWUP"] == "16 logged steps with kl (this run has 5)"


def test_a_threshold_can_be_moved_and_a_signature_switched_off(tmp_path):
    assert configured(tmp_path, "").findings[0].signature_id == "KL_BLOWUP"
    assert "KL_BLOWUP" in configured(tmp_path, "[KL_BLOWUP]\nfloor = 9\ndrift = 9").passed
    off = configured(tmp_path, "[signatures.KL_BLOWUP]\nenabled = false")
    assert (off.findings, off.disabled, outcomes(off)) == ([], ["KL_BLOWUP"], sorted(IDS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[KL_BLOWUPP]\nfloor = 1", "Did you mean 'KL_BLOWUP'"),
        ("[signatures.kl_blowup]\nfloor = 1", "Did you mean 'KL_BLOWUP'"),
        ("[KL_BLOWUP]\nflor = 1", "Did you mean 'floor'"),
        ("[KL_BLOWUP]\nenable = false", "Did you mean 'enabled'"),
        ("[KL_BLOWUP]\nenabled = 'no'", "true or false"),
        ("[KL_BLOWUP]\nenabled = false\nwindow = 1", "window"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        configured(tmp_path, text)


def test_an_unknown_truth_or_column_is_refused():
    with pytest.raises(UsageError, match="Did you mean 'kl'"):
        run_signatures(None, BLOWUP, Config(), "kll")
    config = Config(signatures={"ANSWER_LEAKAGE": {"answer": "nothing"}})
    with pytest.raises(UsageError, match=r"\[ANSWER_LEAKAGE\].*'nothing'"):
        run_signatures(snapshot(lambda *_: {}), None, config)


ODD = [0.0, 1.0, -1.0, 0.5, 1e-12, 1e12, float("nan"), float("inf")]
#: A column is one value, then another, with a share of a third mixed in.
SHAPES = st.tuples(*[st.sampled_from(ODD)] * 3, st.floats(0, 1), st.sampled_from([0, 0.1, 0.5]))


def column(shape, size, rng):
    first, second, stray, turn, share = shape
    values = np.where(np.arange(size) < turn * size, first, second)
    return np.where(rng.random(size) < share, stray, values)


def assert_sound(run, metrics, truth=None):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        diagnosis = run_signatures(run, metrics, Config(), truth)
    assert outcomes(diagnosis) == sorted(IDS)
    json.dumps(msgspec.to_builtins(diagnosis), allow_nan=False)


@given(st.sampled_from([1, 3, 9, 17, 60]), st.data())
def test_odd_metrics_never_break_a_check(steps, data):
    names = ["reward", "reward_std", "kl", "entropy", "grad_norm", "clip_fraction", "value_loss"]
    names += ["explained_variance", "step_time", "response_length", "eval_accuracy", "adv_std"]
    names += ["rewards/format", "rewards/task", "truncation_rate", "frac_reward_zero_std"]
    names += [f"kl_pos_{n}" for n in range(4)]
    rng = np.random.default_rng(0)
    kept = [name for name in names if data.draw(st.integers(0, 5)) < 5] or names
    assert_sound(None, long({name: column(data.draw(SHAPES), steps, rng) for name in kept}))


@given(st.sampled_from([1, 4, 9, 45]), st.sampled_from([1, 5]), st.sampled_from([1, 4]), st.data())
def test_odd_rollouts_never_break_a_check(steps, groups, samples, data):
    size, rng = steps * groups * samples, np.random.default_rng(0)
    names = ["reward", "advantage", "length", "repetition", "reward_format", "reward_accuracy"]
    numbers = {name: column(data.draw(SHAPES), size, rng) for name in [*names, "meta_truth"]}
    row = np.arange(size)
    table = pl.DataFrame(
        {
            **{name: np.where(np.isinf(v), np.nan, v) for name, v in numbers.items()},
            "rollout_id": row.astype(str),
            "step": row // (groups * samples),
            "group_id": row // samples,
            "prompt_id": (row // samples % 7).astype(str),
            "prompt_hash": (row // samples % 7).astype(str),
            "tool_calls": row * 0,
            "truncated": column(data.draw(SHAPES), size, rng) > 0,
            "meta_answer": ["a long answer"] * size,
        }
    ).fill_nan(None)
    text = data.draw(st.sampled_from(["", "a long answer " * 9]))
    carriers = np.flatnonzero(column(data.draw(SHAPES), size, rng) > 0).astype(np.int32)
    run = Run(
        table,
        FeatureIndex(["category:early_exit"], np.array([0, len(carriers)]), carriers, size),
        [DumpInfo("test", components={"format": 1.0, "accuracy": None})],
        lambda rows: pl.DataFrame(
            [(f"Answer: {text}", text, None)] * len(rows), TEXT_SCHEMA, orient="row"
        ),
        lambda rows: [""] * len(rows),
    )
    assert_sound(run, None, data.draw(st.sampled_from([None, "truth", "truth:lower"])))
