"""What a featurizer is. A new kind of feature is one subclass, listed in `registry.py`."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.config import FeatureSettings
from rolloutdiff.features.document import Document, Span

#: Part of every featurizer's key. Raise it when `read_rollout` could give another `Document`.
READING_VERSION = 9

#: Each `feature` once and in no set order, with the ascending `rows` that have it.
INDEX = pl.Schema({"feature": pl.String(), "rows": pl.List(pl.UInt32)})

Model = TypeVar("Model")


@dataclass(frozen=True)
class Kind:
    """A kind of feature. Its features are named `name:value`."""

    name: str
    #: How one is said, with `{}` for its value.
    phrase: str
    #: Its features are in a run's index however rare they are.
    always_kept: bool = False


@dataclass(frozen=True)
class Extract:
    """What one featurizer found in a batch of rollouts."""

    #: See `INDEX`.
    index: pl.DataFrame = field(default_factory=INDEX.to_frame)
    #: A row for each rollout: the featurizer's measures, and any other columns, its notes, which
    #: come back to it in `Corpus.notes`. Column types must not depend on the batch.
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)


@dataclass(frozen=True)
class Corpus:
    """Rollouts as a fit may see them: with no step, side or reward, so that tests of change in
    its features stay valid. They are in the order of their ids, which is as good as random."""

    #: `rollout_id`, `prompt_hash`, `truncated`, and the featurizer's own `Extract.columns`.
    notes: pl.DataFrame
    #: Rows of `notes` -> their `prompt`, `completion` and `pieces`.
    texts: Callable[[Sequence[int]], pl.DataFrame]


class Featurizer(ABC):
    """Finds features and measures that depend on one rollout alone."""

    #: One lower-case word.
    name: ClassVar[str]
    #: Raise it when a rollout could get other features, measures or notes than before.
    version: ClassVar[int]
    kinds: ClassVar[tuple[Kind, ...]]
    #: Column -> meaning. They are screened for change, and are columns of `rollouts`.
    measures: ClassVar[Mapping[str, str]] = {}
    #: The fields of `FeatureSettings` that it uses, besides `tool_call`, which shapes a document.
    uses: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: FeatureSettings = FeatureSettings()) -> None:
        self.settings = settings

    @property
    def key(self) -> str:
        """What a store keeps its output under."""
        settings = [getattr(self.settings, name) for name in ("tool_call", *self.uses)]
        versions = repr((READING_VERSION, self.version, settings)).encode()
        return f"{self.name}-{hashlib.sha256(versions).hexdigest()[:8]}"

    def check(self) -> None:  # noqa: B027
        """Raises UsageError if its settings cannot work, before a store takes them on."""

    @abstractmethod
    def extract(self, documents: Sequence[Document]) -> Extract:
        """Runs in a worker, on up to some megabytes of rollouts."""

    @abstractmethod
    def spans(self, document: Document, features: Sequence[str]) -> Mapping[str, Iterable[Span]]:
        """Where some features of its kinds are in the document. Absent ones may be left out."""

    def describe(self, feature: str) -> str:
        """What a rollout with this feature does, such as `calls isinstance()`."""
        prefix, _, value = feature.partition(":")
        return next(kind.phrase for kind in self.kinds if kind.name == prefix).format(value)


class FittingFeaturizer(Featurizer, Generic[Model]):
    """A featurizer with a second stage, which learns a model from the whole run."""

    #: A type that msgspec can encode, such as a dataclass of lists, text and bytes.
    model_type: ClassVar[Any]
    #: Whether `assign` reads the text, which is work enough to share among workers.
    assigns_from_text: ClassVar[bool] = False

    def __init__(
        self, settings: FeatureSettings = FeatureSettings(), model: Model | None = None
    ) -> None:
        super().__init__(settings)
        #: None until it is fitted, and wherever a feature is named with no run at hand.
        self.model = model

    @abstractmethod
    def fit(self, corpus: Corpus) -> Model:
        """From the run, or a sample of a large one. Deterministic.

        If `self.model` is set, a live run has grown since that was fitted, and its features should
        keep their names.
        """

    @abstractmethod
    def assign(self, corpus: Corpus) -> pl.DataFrame:
        """The `INDEX` of some of the run's rollouts under `self.model`. A rollout's features must
        not depend on the others in `corpus`, and their names are not those of `extract`."""


def index_of(rows_with: Mapping[str, Sequence[int] | NDArray[np.integer]]) -> pl.DataFrame:
    """An `INDEX` from each feature's ascending rows."""
    names = sorted(name for name, rows in rows_with.items() if len(rows))
    lists = [rows_with[name] for name in names]
    rows = pl.Series(np.concatenate([*lists, []]).astype(np.uint32))
    counts = np.fromiter(map(len, lists), np.int64)
    return pl.DataFrame({"feature": names, "rows": split_series(rows, counts)}, INDEX)


def split_series(values: pl.Series, counts: NDArray[np.int64]) -> pl.Series:
    """Consecutive values as lists of the given lengths, none of which is zero."""
    owners = pl.Series(np.repeat(np.arange(len(counts), dtype=np.uint32), counts)).set_sorted()
    table = pl.DataFrame({"owner": owners, "values": values})
    return table.group_by("owner", maintain_order=True).agg("values")["values"]


def join_extracts(parts: Sequence[Extract], sizes: Sequence[int]) -> Extract:
    """The extract of consecutive batches, which had `sizes` rollouts."""
    if len(parts) == 1:
        return parts[0]
    firsts = np.cumsum(sizes) - sizes
    index = pl.concat(
        part.index.with_columns(pl.col("rows") + pl.lit(first, pl.UInt32))
        for part, first in zip(parts, firsts.tolist(), strict=True)
    )
    return Extract(
        index.group_by("feature", maintain_order=True).agg(pl.col("rows").explode()),
        pl.concat(part.columns for part in parts),
    )


def divide(sizes: Sequence[int], limit: int, most_rows: int) -> Iterable[tuple[int, int]]:
    """Ranges of rows that hold at most `limit` characters, or a single row."""
    first = total = 0
    for row, size in enumerate(sizes):
        if row > first and (total + size > limit or row - first == most_rows):
            yield first, row
            first, total = row, 0
        total += size + 1
    yield first, len(sizes)
