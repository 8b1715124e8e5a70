"""A `Run` made without a store, for simulations and tests."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from rolloutdiff import features
from rolloutdiff.config import Config, FeatureSettings
from rolloutdiff.features import registry
from rolloutdiff.features.contract import Corpus, Extract
from rolloutdiff.schema import DumpInfo
from rolloutdiff.store.fitting import FIT_ROLLOUTS, KNOWN
from rolloutdiff.store.inversion import is_always_kept
from rolloutdiff.store.loading import group_numbers
from rolloutdiff.store.manifest import ORDER, SOURCE, TEXT_SCHEMA
from rolloutdiff.store.run import FeatureIndex, Run

#: A `KnownTexts` forgets its texts beyond this many, which take about half a gigabyte.
MAX_TEXTS = 400_000


class KnownTexts:
    """The first-stage output for every distinct text that it has met."""

    def __init__(self, settings: FeatureSettings = FeatureSettings()) -> None:
        self._featurizers = registry.featurizers(settings)
        self._forget()

    def _forget(self) -> None:
        self.names = pl.Series(dtype=pl.String)
        self._ids: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        self._places: dict[int, int] = {}
        self._features: list[NDArray[np.int32]] = []
        self._columns: dict[str, pl.DataFrame] = {}

    def of(self, texts: pl.DataFrame) -> tuple[sparse.csr_array, dict[str, pl.DataFrame]]:
        """Ones of shape (rollouts, `names`), and each featurizer's columns."""
        if len(self._places) > MAX_TEXTS:
            self._forget()
        keys = texts.select("prompt", "completion").hash_rows().to_list()
        if new := {key: row for row, key in enumerate(keys) if key not in self._places}:
            self._add(list(new), features.featurize(texts[list(new.values())], self._featurizers))
        places = [self._places[key] for key in keys]
        ids = [self._features[place] for place in places]
        indptr = np.cumsum([0, *map(len, ids)], dtype=np.int32)
        matrix = sparse.csr_array(
            (np.ones(indptr[-1], bool), np.concatenate(ids), indptr), (len(keys), len(self._ids))
        )
        return matrix, {name: columns[places] for name, columns in self._columns.items()}

    def _add(self, keys: list[int], found: dict[str, Extract]) -> None:
        names, carriers = pl.concat(each.index for each in found.values()).get_columns()
        ids = np.array([self._ids[name] for name in names.to_list()], np.int32)
        self.names.extend(names.filter(ids >= len(self.names)))
        indptr = np.r_[0, carriers.list.len().cum_sum()]
        by_text = sparse.csc_array(
            (np.ones(indptr[-1], bool), carriers.explode().drop_nulls().to_numpy(), indptr),
            (len(keys), len(ids)),
        ).tocsr()
        self._places.update(zip(keys, itertools.count(len(self._features)), strict=False))
        self._features += np.split(ids[by_text.indices], by_text.indptr[1:-1])
        for name, extract in found.items():
            if extract.columns.width:
                earlier = self._columns.get(name, extract.columns.clear())
                self._columns[name] = pl.concat([earlier, extract.columns], rechunk=True)


def run_in_memory(
    rollouts: pl.DataFrame,
    infos: Sequence[DumpInfo],
    config: Config = Config(),
    known: KnownTexts | None = None,
) -> Run:
    """What a store would load, with every featurizer and its fit.

    `rollouts` is a table from `readers.assemble` with `prompt`, `completion` and `pieces`, in any
    order, and with `side` if it pools several. Pass one `known` to many calls, and each distinct
    text is read only once.
    """
    known = known or KnownTexts(config.features)
    side = pl.col("side") if "side" in rollouts.columns else pl.lit(0, pl.Int64).alias("side")
    rollouts = rollouts.select(side, pl.exclude("side")).sort("side", *ORDER)
    texts = rollouts.select(TEXT_SCHEMA.names())
    matrix, columns = known.of(texts)
    measures = [columns[each.name][name] for each in registry.FEATURIZERS for name in each.measures]
    table = rollouts.drop(*TEXT_SCHEMA, *SOURCE, strict=False).with_columns(measures)
    min_groups = config.screen.min_groups
    run = Run(
        table,
        _index(matrix, known.names, group_numbers(table), min_groups),
        list(infos),
        texts=lambda rows: texts[np.asarray(rows, np.int64)],
        prompts=lambda rows: texts["prompt"].gather(np.asarray(rows, np.int64)).to_list(),
        glossary=features.Glossary(config.features),
    )
    for each in registry.fitting(config.features):
        run = _with_fit(run, each, columns.get(each.name, pl.DataFrame()), min_groups)
    return run


def _with_fit(run: Run, featurizer, notes: pl.DataFrame, min_groups: int) -> Run:
    by_id = run.table["rollout_id"].arg_sort().to_numpy()
    notes = run.table.select(KNOWN).with_columns(notes)[by_id]
    corpus = Corpus(notes, lambda rows: run.texts(by_id[np.asarray(rows, np.int64)]))
    model = featurizer.fit(replace(corpus, notes=notes.head(FIT_ROLLOUTS)))
    fitted = type(featurizer)(featurizer.settings, model)
    names, lists = fitted.assign(corpus).get_columns()
    groups, carriers = group_numbers(run.table), {}
    for name, own, always in zip(names, lists, is_always_kept(names), strict=True):
        rows = np.sort(by_id[own.to_numpy()])
        if always or len(np.unique(groups[rows])) >= min_groups:
            carriers[name] = rows
    glossary = replace(run.glossary, fitted={**run.glossary.fitted, type(fitted): fitted})
    return replace(run, index=run.index.with_carriers(carriers), glossary=glossary)


def _index(
    matrix: sparse.csr_array, names: pl.Series, group: NDArray[np.integer], min_groups: int
) -> FeatureIndex:
    rollouts = len(group)
    members = sparse.csr_array((np.ones(rollouts, bool), (group, np.arange(rollouts))))
    groups = np.bincount((members @ matrix).indices, minlength=matrix.shape[1])
    kept = (
        pl.DataFrame({"feature": names, "groups": groups})
        .with_row_index("id")
        .filter(pl.col("groups") > 0, (pl.col("groups") >= min_groups) | is_always_kept(names))
        .sort("feature")
    )
    carriers = matrix.tocsc()[:, kept["id"].to_numpy()]
    indptr, rows = carriers.indptr.astype(np.int64), carriers.indices.astype(np.int32)
    return FeatureIndex(kept["feature"].to_list(), indptr, rows, rollouts)
