"""Prompts as bags of words, for whatever must allow for what was asked."""

from __future__ import annotations

import numpy as np
import polars as pl
from scipy import sparse

from rolloutdiff.stats.arrays import Ints
from rolloutdiff.store.run import Run

#: This many characters are read from each end of a prompt.
MAX_CHARACTERS = 1500
#: In scripts that are written without spaces, each character counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{_UNSPACED}]|[\p{{L}}\p{{M}}&&[^{_UNSPACED}]]+|\d+|[^\s\w]"


def prompt_words(run: Run, rows: Ints) -> sparse.csr_array:
    """Of shape (rows, words): a one for each word in a rollout's prompt."""
    texts = [
        text
        if len(text) <= 2 * MAX_CHARACTERS
        else f"{text[:MAX_CHARACTERS]} {text[-MAX_CHARACTERS:]}"
        for text in run.prompts(rows.tolist())
    ]
    words = (
        pl.DataFrame({"word": texts}, schema={"word": pl.String})
        .select(pl.col("word").str.to_lowercase().str.extract_all(_WORD).list.unique())
        .with_row_index()
        .explode("word")
        .drop_nulls()
    )
    column = words["word"].rank("dense").to_numpy().astype(int)
    places = words["index"].to_numpy().astype(int), column
    return sparse.csr_array((np.ones(len(words)), places), (len(texts), column.max(initial=0) + 1))
