"""A run in memory: a table without text, an inverted index of features, and text on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.document import Span
from rolloutdiff.features.glossary import Entry, Glossary
from rolloutdiff.features.registry import ADDED_KINDS
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, DumpInfo
from rolloutdiff.store.columns import own_names
from rolloutdiff.store.feature_index import FeatureIndex as FeatureIndex


@dataclass(frozen=True)
class AddedFeature:
    """A feature that is computed at scan time, of one of `registry.ADDED_KINDS`."""

    name: str
    #: What a rollout with it does, such as `uses words like "great"`.
    wording: str
    #: Which rows of `Run.table` have it.
    mask: NDArray[np.bool_]
    #: Features whose spans are its spans, such as the words of a family.
    parts: Sequence[str] = ()
    #: Row of `Run.table` -> spans of its own in the completion. A carrier may have none.
    spans: Mapping[int, Sequence[Span]] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """The selected rollouts of one dump, or of several sides pooled for comparison.

    `table` is sorted by side, step, group_id and rollout_id, so the order of files and rows in the
    dump leaves no trace, and each group is contiguous. Its columns are `side` (0 unless pooled),
    `rollout_id`, `step`, `group_id`, `prompt_id`, `prompt_hash` (of the prompt's text), `reward`,
    `advantage` (as logged), `truncated`, the text measures, `reward_<name>` and `meta_<name>`.

    `index` has every feature that is seen in enough groups, and those of an `always_kept` kind.
    """

    table: pl.DataFrame
    index: FeatureIndex
    #: One for each side.
    infos: list[DumpInfo]
    #: Rows of `table` -> their `prompt`, `completion` and `pieces`, in the order asked for.
    texts: Callable[[Sequence[int]], pl.DataFrame]
    #: Rows of `table` -> their prompts alone, which is much cheaper.
    prompts: Callable[[Sequence[int]], list[str]]
    #: The first dump's own name for one of our columns -> that column, as `score` -> `reward`.
    aliases: Mapping[str, str] = field(default_factory=dict)
    glossary: Glossary = field(default_factory=Glossary)
    #: Reads the distinct prompts of the evaluations that were logged beside the run.
    eval_prompts: Callable[[], list[str]] = list

    def describe(self, name: str) -> str:
        """What a rollout with this feature does, such as `calls isinstance()`."""
        return self.glossary.describe(name)

    def spans(
        self, row: int, features: Iterable[str], text: Mapping[str, Any] | None = None
    ) -> dict[str, list[Span]]:
        """Where each feature is in a row's completion. Pass its row of `texts` if you have it."""
        text = text or self.texts([row]).row(0, named=True)
        return self.glossary.spans({**text, "rollout_id": self.table["rollout_id"][row]}, features)

    def with_features(self, *added: AddedFeature) -> Run:
        """A run whose index has these too, so positions in the index change."""
        prefixes = tuple(f"{kind.name}:" for kind in ADDED_KINDS)
        if wrong := [each.name for each in added if not each.name.startswith(prefixes)]:
            raise ValueError(f"An added feature's name starts with one of {prefixes}: {wrong}")
        entries = {}
        for each in added:
            ids = self.table["rollout_id"].gather(list(each.spans))
            spans = dict(zip(ids, each.spans.values(), strict=True))
            entries[each.name] = Entry(each.wording, each.parts, spans)
        index = self.index.with_carriers({each.name: np.flatnonzero(each.mask) for each in added})
        return replace(self, index=index, glossary=self.glossary.with_entries(entries))

    def take(self, rows: NDArray[np.integer]) -> Run:
        """Some of the rows, which are ascending, with every feature that any of them has."""
        table = self.table[rows]
        sides = table["side"].unique().sort().to_list()
        return replace(
            self,
            table=table.with_columns(pl.col("side").rank("dense").cast(pl.Int64) - 1),
            index=self.index.among(rows),
            infos=[self.infos[side] for side in sides],
            texts=lambda chosen: self.texts(rows[list(chosen)].tolist()),
            prompts=lambda chosen: self.prompts(rows[list(chosen)].tolist()),
        )

    @property
    def info(self) -> DumpInfo:
        return self.infos[0]

    def column(self, name: str) -> str:
        """The column of `table` that a user means by the dump's own name for it."""
        names = own_names(self.table.columns, self.aliases)
        if name not in names:
            bare = (own for own in names if not own.startswith((COMPONENT_PREFIX, META_PREFIX)))
            raise UsageError(f"The dump has no column {name!r}. {suggest(name, bare)}")
        return names[name]

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column by the user's name for it, as floats, with NaN where a value is missing."""
        values = self.table[self.column(name)]
        if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
            raise UsageError(
                f"Column {name!r} holds text such as {values.drop_nulls().first()!r}. "
                "Name a column of numbers or booleans."
            )
        return values.cast(pl.Float64).to_numpy()
