"""The second stage of the featurizer contract, and the features that a scan adds."""

from collections import Counter
from typing import ClassVar

import numpy as np
import polars as pl
import pytest

from rolloutdiff import store
from rolloutdiff.config import Selection
from rolloutdiff.features import Glossary, naming, registry
from rolloutdiff.features.contract import Extract, FittingFeaturizer, Kind, index_of
from rolloutdiff.store.added import to_table
from rolloutdiff.store.run import AddedFeature
from scripts.calibration.memory import run_in_memory
from tests.store.helpers import ingest, live_run, save_scan


class Usual(FittingFeaturizer):
    """Learns the run's usual first word."""

    name, version, model_type = "usual", 1, str
    kinds = (Kind("usual", "{}"),)
    fitted_on: ClassVar = []

    def extract(self, documents):
        return Extract(columns=pl.DataFrame({"word": [d.completion.split()[0] for d in documents]}))

    def fit(self, corpus):
        assert not {"step", "side", "reward"} & set(corpus.notes.columns)
        self.fitted_on.append(corpus.notes.height)
        return Counter(corpus.notes["word"]).most_common(1)[0][0]

    def assign(self, corpus):
        texts = corpus.texts(range(corpus.notes.height))["completion"]
        assert texts.str.starts_with(corpus.notes["word"]).all()
        return index_of({"usual:word": np.flatnonzero(corpus.notes["word"] == self.model)})

    def spans(self, document, features):
        return {"usual:word": [(0, len(self.model))] * document.completion.startswith(self.model)}

    def describe(self, feature):
        return f"starts with {self.model}"


@pytest.fixture(autouse=True)
def _usual(monkeypatch):
    monkeypatch.setattr(registry, "FEATURIZERS", (*registry.FEATURIZERS, Usual))
    monkeypatch.setitem(registry.OWNERS, "usual", Usual)
    monkeypatch.setitem(registry.KINDS, "usual", Usual.kinds[0])
    monkeypatch.setattr(Usual, "fitted_on", [])


def frame(common="Sure", steps=10):
    """Eight rollouts a step, of which six start with `common`."""
    return pl.DataFrame(
        {"step": step, "prompt": f"Task {n // 2}", "completion": f"{word} it is {step}-{n}"}
        for step in range(steps)
        for n, word in enumerate([common] * 6 + ["Well"] * 2)
    )


def carried(run, feature):
    return run.texts(run.index.carriers(feature))["completion"].to_list()


def test_a_fit_gives_features_wording_and_spans_and_is_made_once(tmp_path):
    run = ingest(frame(), tmp_path).load()
    assert [text[:4] for text in carried(run, "usual:word")] == ["Sure"] * 60
    assert run.describe("usual:word") == "starts with Sure"
    row = int(run.index.carriers("usual:word")[0])
    assert run.spans(row, ["usual:word", "text:it"]) == {
        "usual:word": [(0, 4)],
        "text:it": [(5, 7)],
    }

    again = ingest(tmp_path)
    assert [t[:4] for t in carried(again.load(Selection(4, 6)), "usual:word")] == ["Sure"] * 18
    counts = "select sum(carriers) from series where feature = 'usual:word'"
    assert again.connect().sql(counts).fetchall() == [(60,)]
    chosen = "rollout_id in (select rollout_id from features where feature = 'usual:word')"
    assert again.table(Selection(where=chosen)).height == again.carriers("usual:word").height == 60
    assert Usual.fitted_on == [80]

    (tmp_path / "cache/fit-usual.bin").write_text("{")
    assert ingest(tmp_path).load().describe("usual:word") == "starts with Sure"


def test_sides_are_fitted_together(tmp_path):
    sides = [ingest(frame("Sure", 3), tmp_path / "a"), ingest(frame("Okay"), tmp_path / "b")]
    run = store.load([(side, Selection()) for side in sides])
    assert Usual.fitted_on == [104]
    assert [text[:4] for text in carried(run, "usual:word")] == ["Okay"] * 60


def test_a_live_run_is_fitted_again_only_when_it_has_grown(tmp_path):
    live = live_run(ingest(frame(steps=16), tmp_path))
    for last in range(9, 16):
        run = live.load(Selection(0, last), 5)
        assert [text[:4] for text in carried(run, "usual:word")] == ["Sure"] * 6 * (last + 1)
    assert Usual.fitted_on == [80, 104]


def test_a_run_in_memory_is_what_a_store_loads(tmp_path):
    opened = ingest(frame(), tmp_path)
    stored = opened.load()
    rows = stored.table.drop(*registry.MEASURES).hstack(stored.texts(range(80)))
    run = run_in_memory(rows.reverse(), [opened.info])
    assert run.table.select(stored.table.columns).equals(stored.table)
    assert run.index.names == stored.index.names
    assert np.array_equal(run.index.rows[:], stored.index.rows[:])


def test_added_features_are_kept_with_the_scan(tmp_path):
    opened = ingest(frame(), tmp_path)
    plain = opened.load()
    well = np.isin(np.arange(80), plain.index.carriers("text:well"))
    row = int(np.flatnonzero(well)[0])
    run = plain.with_features(
        AddedFeature("track:mine", "does my thing", np.arange(80) == row, spans={row: [(1, 3)]}),
        AddedFeature("family:1", "hesitates", well, parts=["text:well", "text:hmm"]),
    )
    assert run.index.names == sorted([*plain.index.names, "family:1", "track:mine"])
    assert all(carried(run, name) == carried(plain, name) for name in ("text:it", "usual:word"))
    spans = {"family:1": [(0, 4)], "track:mine": [(1, 3)]}
    assert run.spans(row, spans) == spans

    empty = pl.DataFrame({"id": [1]})
    save_scan(opened, {}, empty, empty, empty, b"{}", added=to_table(run))
    again = ingest(tmp_path)
    assert again.glossary().describe("family:1") == "hesitates"
    assert again.glossary().spans(again.rollout(run.table["rollout_id"][row]), spans) == spans
    counts = "select feature, sum(carriers) from series where feature ~ '(family|track):.*'"
    found = again.connect().sql(f"{counts} group by all order by all").fetchall()
    assert found == [("family:1", 20), ("track:mine", 1)]


def test_a_measure_with_a_colon_in_its_name_is_no_feature():
    assert not naming.is_feature("reward_judge:v2")
    assert Glossary().describe("reward_judge:v2") == "reward_judge:v2"
    assert naming.is_feature("text:a b")
