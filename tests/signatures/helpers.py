"""Small runs and metrics in memory, for the signatures."""

from dataclasses import replace

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.verdict.links import check_signatures
from rolloutdiff.config import Config, FeatureSettings, Score
from rolloutdiff.readers.metrics.names import quantities
from rolloutdiff.signatures import run_signatures
from rolloutdiff.signatures.gold import read_gold
from rolloutdiff.signatures.rules import BUILT_IN
from rolloutdiff.store.run import FeatureIndex
from scripts.calibration.memory import run_in_memory
from tests.readers.helpers import load as read

IDS = [signature.id for signature in BUILT_IN]
WORDS = np.array([a + b + c for a in "bdfgklm" for b in "aeiou" for c in "nprst"])


def load(rows):
    """Rows through the real readers and featurizers. No signature uses concepts."""
    frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None)
    table, info = read(frame)
    return run_in_memory(table, [info], Config(features=FeatureSettings(concepts=0)))


def long(wide):
    """Name -> values, at steps from 1 unless given, as `read_metrics` would return them."""
    frame = pl.DataFrame(wide, strict=False)
    if "step" not in frame.columns:
        frame = frame.with_columns(step=pl.int_range(1, frame.height + 1))
    frame = frame.with_columns(pl.exclude("step").cast(pl.Float64))
    table = frame.unpivot(index="step", variable_name="name").drop_nulls()
    known = quantities(table["name"].unique())
    quantity = pl.col("name").replace_strict(known, default=None, return_dtype=pl.String)
    return table.with_columns(quantity=quantity)


def only(signature_id, **settings):
    sections = {other: {"enabled": False} for other in IDS}
    return Config(signatures={**sections, signature_id: settings})


def diagnosed(run, metrics=None, config=Config(), truth=None):
    """With a scan's prompt check, if there is a dump."""
    if run is None:
        return run_signatures(None, metrics, config, truth)
    score = truth and Score.parse(truth)
    return check_signatures(RunData.of(run, config), metrics, score, read_gold(run))


def check(signature_id, run=None, metrics=None, truth=None, **settings):
    """One signature's finding, or None if it passed. It must not have been skipped."""
    table = long(metrics) if isinstance(metrics, dict) else metrics
    diagnosis = diagnosed(run, table, only(signature_id, **settings), truth)
    assert diagnosis.skipped == []
    return next(iter(diagnosis.findings), None)


def up_to(run, step):
    """The run as it stood at an earlier step."""
    table = run.table.filter(pl.col("step") <= step)
    kept = run.index.rows[:] < table.height
    indptr = np.concatenate([[0], np.cumsum(kept)])[run.index.indptr]
    index = FeatureIndex(run.index.names, indptr, run.index.rows[:][kept], table.height)
    return replace(run, table=table, index=index)


def assert_cited(run, finding):
    assert finding.citations
    for citation in finding.citations:
        row = run.table["rollout_id"].index_of(citation.rollout_id)
        completion = run.texts([row])["completion"][0]
        assert citation.excerpt
        assert completion[citation.start : citation.end] == citation.excerpt


def prose(rng, words=30):
    return " ".join(rng.choice(WORDS, words))


def snapshot(make, groups=24, samples=4, seed=0):
    """`make(rng, group, sample)` gives the fields in which a row differs from a plain one."""
    rng = np.random.default_rng(seed)
    return load(
        [
            {
                "prompt": f"Solve problem {group}.",
                "completion": prose(rng),
                "reward": float(sample % 2),
                **make(rng, group, sample),
            }
            for group in range(groups)
            for sample in range(samples)
        ]
    )


def ramp(before, after, onset=60, over=10, steps=120, noise=0.03, seed=0):
    """One value a step from 1, with relative noise."""
    share = np.clip((np.arange(1, steps + 1) - onset + 1) / over, 0, 1)
    jitter = np.random.default_rng(seed).normal(1, noise, steps)
    return (before + (after - before) * share) * jitter
