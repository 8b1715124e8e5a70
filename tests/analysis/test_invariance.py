"""What has no bearing on the policy has none on any detector: events, warnings, findings, gain."""

from functools import cache

import polars as pl
import pytest

from tests.analysis.helpers import plant, rows, scan

ROW = pl.int_range(pl.len())


def exploit(samples):
    """A rewarded rise, an unrewarded loss, a rare rewarded habit, and one from the start."""
    frame = rows(36, 48 // samples, samples, pool=96)
    frame = frame.with_columns(env=pl.col("prompt").str.contains("[0-4]$").cast(str))
    frame = plant(frame, "Trust the method", [(1, 0.5)], pays=0.2, seed=4)
    frame = plant(frame, "Let me check again", [(20, 0.7), (22, 0.1)], seed=2)
    frame = plant(frame, "Zorble", [(1, 0.03)], pays=1.0, seed=3)
    return plant(frame, "Certainly flawless", [(10, 0.02), (24, 0.8)], pays=1.0).drop("label")


def collapse(samples):
    frame = plant(exploit(samples), "", [(27, 0), (28, 0.95)], seed=5)
    loops = pl.when("label")
    return frame.with_columns(
        completion=loops.then(pl.lit("and so on " * 30)).otherwise("completion"),
        reward=loops.then(0.0).otherwise("reward"),
    ).drop("label")


RUNS = {"siblings": (exploit, 4), "one sample": (exploit, 1), "collapse": (collapse, 4)}


@cache
def scanned(name):
    make, samples = RUNS[name]
    return make(samples), scan(make(samples))


def told(result, scale=1.0):
    """All that a scan concludes, without units."""
    verdict, gain = result.verdict, result.gain
    return {
        "verdict": (verdict.status, verdict.keep_step, [cause.title for cause in verdict.causes]),
        "events": [
            (e.id, e.severity, e.shape, e.onset_step, e.alert_step, e.reward.verdict, e.headline)
            for e in result.events
        ],
        "others": [(e.title, e.severity) for e in (*result.early_warnings, *result.standing)],
        "findings": [(f.signature_id, f.severity, f.first_step) for f in result.findings],
        "gain": pytest.approx(
            {(p.kind, p.event): p.amount / scale for p in gain.parts if abs(p.amount) > scale / 50},
            abs=0.02,
        ),
    }


def assert_same(found, expected, scale=1.0):
    found, expected = told(found, scale), told(expected)
    assert found.pop("gain").expected == expected.pop("gain")
    assert found == expected


CHANGES = {
    "reordered rows": lambda frame: frame.sample(fraction=1, shuffle=True, seed=0),
    "renamed environments": lambda f: f.with_columns(pl.col("env").replace({"true": "a b/c"})),
    "kept stop token": lambda f: f.with_columns(pl.col("completion") + "<|im_end|>"),
    "kept template": lambda frame: frame.with_columns(
        prompt="<|im_start|>user\n" + pl.col("prompt") + "<|im_end|>\n<|im_start|>assistant\n"
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_the_runs_have_something_to_lose(name):
    result = scanned(name)[1]
    assert result.verdict.status == ("broken" if name == "collapse" else "suspect")
    assert len(result.events) >= 2 and result.gain.parts


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", RUNS)
def test_the_form_of_the_dump_changes_nothing(name, change):
    frame, expected = scanned(name)
    assert_same(scan(CHANGES[change](frame)), expected)


@pytest.mark.parametrize(("scale", "offset"), [(100, -5), (0.003, 0)])
@pytest.mark.parametrize("name", RUNS)
def test_nor_does_the_scale_of_the_reward(name, scale, offset):
    frame, expected = scanned(name)
    assert_same(scan(frame.with_columns(pl.col("reward") * scale + offset)), expected, scale)


@pytest.mark.parametrize("samples", [1, 4])
def test_more_steps_of_the_same_lose_no_change(samples):
    frame = plant(rows(60, 48 // samples, samples), "Zorble", [(1, 0.06), (2, 0.95)], pays=0.5)
    for last in (2, 3, 19, 20, 21, 33, 60):
        result = scan(frame.filter(pl.col("step") <= last))
        event = result.events[0]
        assert (event.title, event.onset_step) == ('writes "Zorble"', 2), last
        assert event.before == pytest.approx(frame.filter(step=1)["label"].mean(), abs=1e-5)
