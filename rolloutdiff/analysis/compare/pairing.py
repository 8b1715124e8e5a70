"""Which prompts of two sides are the same prompt."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rolloutdiff.analysis.compare.results import Pairing
from rolloutdiff.chat import read_question
from rolloutdiff.stats.arrays import Bools, Ints
from rolloutdiff.store.run import Run

#: A text that this many prompts of a side have, and this share of them, identifies none of them.
_GENERIC_COUNT, _GENERIC_SHARE = 10, 0.2
_TEXTS_AT_ONCE = 4096


@dataclass(frozen=True)
class Pairs:
    #: For each rollout of the pooled run: its prompt, numbered from 0 over both sides.
    prompt: Ints
    on_b: Bools
    shared: int
    only_a: int
    only_b: int
    #: Shared prompts that match only without their template, and those whose system prompts differ.
    retemplated: int = 0
    other_system: int = 0
    #: Prompts that were left apart although they have the same id.
    same_id_only: int = 0
    #: Shared prompts that their ids pair, although no text is on both sides.
    other_text: int = 0

    @property
    def prompts(self) -> int:
        return self.shared + self.only_a + self.only_b

    @property
    def kind(self) -> Pairing:
        return "none" if not self.shared else "partial" if self.only_a or self.only_b else "full"


def pair_prompts(run: Run, same_ids: bool) -> Pairs:
    """Pairs by id if both sides have the `same_ids`, then by text, then by the question inside
    the chat template."""
    rows = (
        run.table.select("side", "prompt_id", "prompt_hash")
        .with_row_index("row")
        .with_columns(node=pl.struct("prompt_id", "side").rank("dense").cast(pl.Int64) - 1)
    )
    variants = rows.unique(["node", "prompt_hash"], keep="first", maintain_order=True)
    links, other_text = _Links(variants), 0
    if same_ids:
        links.join(variants, "prompt_id")
        texts = variants.group_by("prompt_id", "prompt_hash").len().filter(len=2)
        other_text = links.pairs - texts["prompt_id"].n_unique()
    variants = _with_questions(links.unpaired(variants), run).filter(pl.col("question") != "")
    links.join(variants, "prompt_id", "prompt_hash")
    links.join(variants, "prompt_hash")
    exact = links.pairs
    links.join(variants, "question", "system")
    same_system = links.pairs
    links.join(variants.filter(pl.len().over("side", "question") == 1), "question")

    prompt, on_b = links.prompts()[rows["node"].to_numpy()], rows["side"].to_numpy() == 1
    only_a, only_b = (int((~links.paired & side).sum()) for side in (~links.on_b, links.on_b))
    apart = links.unpaired(rows).group_by("prompt_id").agg(pl.col("side").n_unique())
    return Pairs(
        prompt=prompt,
        on_b=on_b,
        shared=links.pairs,
        only_a=only_a,
        only_b=only_b,
        retemplated=links.pairs - exact,
        other_system=links.pairs - same_system,
        other_text=other_text,
        same_id_only=apart.filter(side=2).height,
    )


def pairing_note(pairs: Pairs, a: str, b: str) -> str:
    if pairs.kind == "none":
        note = f"Unpaired: no prompt is on both sides ({pairs.only_a:,} against {pairs.only_b:,})."
    elif pairs.kind == "full":
        every = f"all {pairs.shared:,} prompts are" if pairs.shared > 1 else "the one prompt is"
        note = f"Paired: {every} on both sides."
    else:
        note = (
            f"Partly paired: {pairs.shared:,} of {pairs.prompts:,} prompts on both sides, "
            f"{pairs.only_a:,} only in {a}, {pairs.only_b:,} only in {b}."
        )
    if pairs.other_text:
        note += (
            f" {pairs.other_text:,} are paired by the dump's own id although their text differs."
        )
    if pairs.retemplated:
        note += f" {pairs.retemplated:,} matched once chat templates and spacing were ignored."
    if pairs.other_system:
        note += (
            f" The system prompt differs for {pairs.other_system:,} of them, "
            "which could itself explain a difference."
        )
    if pairs.same_id_only:
        note += f" An id alone pairs nothing: {pairs.same_id_only:,} share an id but no text."
    return note


def _with_questions(variants: pl.DataFrame, run: Run) -> pl.DataFrame:
    """Adds hashes of each prompt's question and system prompt; an empty question stays empty."""
    distinct = variants.unique("prompt_hash", keep="first", maintain_order=True)
    if variants["side"].n_unique() < 2:
        distinct = distinct.clear()
    found = [
        [part and str(hash(part)) for part in read_question(text or "")]
        for rows in distinct.iter_slices(_TEXTS_AT_ONCE)
        for text in run.prompts(rows["row"].to_list())
    ]
    keys = pl.DataFrame(found, {"question": pl.String, "system": pl.String}, orient="row")
    return variants.join(keys.with_columns(distinct["prompt_hash"]), on="prompt_hash")


class _Links:
    """A node is one prompt of one side. Each rule links only nodes that earlier ones left alone."""

    def __init__(self, variants: pl.DataFrame) -> None:
        nodes = variants.unique("node").sort("node")
        self.on_b = nodes["side"].to_numpy() == 1
        self.paired = np.zeros(nodes.height, bool)
        self.pairs = 0
        self._root = np.arange(nodes.height)

    def unpaired(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(~self.paired[rows["node"].to_numpy()])

    def join(self, variants: pl.DataFrame, *key: str) -> None:
        smaller = min(self.on_b.sum(), (~self.on_b).sum())
        most = max(_GENERIC_COUNT, _GENERIC_SHARE * smaller)
        matches = (
            self.unpaired(variants)
            .unique(["node", *key])
            .filter(pl.len().over("side", *key) <= most)
            .filter(pl.col("side").n_unique().over(*key) == 2)
            .select("node", first=pl.col("node").min().over(*key))
        )
        node, first = matches["node"].to_numpy(), matches["first"].to_numpy()
        count = len(self._root)
        graph = sparse.coo_array((np.ones(len(node)), (node, first)), (count, count))
        component = connected_components(graph, directed=False)[1]
        self._root[node] = np.unique(component, return_index=True)[1][component[node]]
        self.paired[node] = True
        self.pairs += len(np.unique(component[node]))

    def prompts(self) -> Ints:
        return np.unique(self._root, return_inverse=True)[1]
