"""Sentences as vectors: from the word vectors in wordllama's wheel, or from a named model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from importlib.metadata import distribution
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.errors import UsageError

Vectors = NDArray[np.float32]

#: The bundled vectors are trained so that their first dimensions can stand alone.
BUNDLED_DIMENSIONS = 128


def embed(sentences: Sequence[str], model: str | None = None) -> Vectors:
    """A row of length 1 for each sentence, so that a dot product is a cosine; zeros for a blank.

    `model` is `FeatureSettings.embedding_model`.
    """
    encode = _named_model(model) if model else _bundled_model()
    return unit(encode(sentences) if len(sentences) else encode([""])[:0])


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Rows scaled to length 1. One that is zero but for rounding becomes zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.asarray(vectors / np.where(lengths > 1e-4, lengths, np.inf), np.float32)


@cache
def _bundled_model() -> Callable[[Sequence[str]], Vectors]:
    """The sum of a sentence's token vectors, as wordllama defines it.

    Its two files are read directly, because importing it takes a second and reconfigures logging,
    and its loader falls back on a download.
    """
    from safetensors.numpy import load_file
    from scipy import sparse
    from tokenizers import Tokenizer

    path = distribution("wordllama").locate_file
    tokenizer: Any = Tokenizer.from_file(
        str(path("wordllama/tokenizers/l2_supercat_tokenizer_config.json"))
    )
    if hasattr(
        tokenizer, "compile"
    ):  # from tokenizers 1.0; sentence-transformers needs an older one
        tokenizer = tokenizer.compile()
    weights = load_file(str(path("wordllama/weights/l2_supercat_256.safetensors")))
    table = weights["embedding.weight"][:, :BUNDLED_DIMENSIONS].astype(np.float32)

    def sums(members: NDArray[np.integer], counts: NDArray[np.integer], rows: Vectors) -> Vectors:
        starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        ones = np.ones(len(members), np.float32)
        return np.asarray(
            sparse.csr_array((ones, members, starts), (len(counts), len(rows))) @ rows
        )

    def encode(sentences: Sequence[str]) -> Vectors:
        # No token crosses a space, so each distinct word is tokenized once.
        split = pl.Series(sentences, dtype=pl.String).str.split(" ")
        words = split.explode()
        distinct = words.unique()
        tokens = [
            each.ids
            for each in tokenizer.encode_batch(distinct.to_list(), add_special_tokens=False)
        ]
        ids = np.fromiter(chain.from_iterable(tokens), np.int32)
        word_vectors = sums(ids, np.fromiter(map(len, tokens), np.int64), table)
        numbers = words.cast(pl.Enum(distinct)).to_physical().to_numpy()
        return sums(numbers, split.list.len().to_numpy(), word_vectors)

    return encode


@cache
def _named_model(name: str) -> Callable[[Sequence[str]], Vectors]:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise UsageError(
            f"The embedding model {name} needs sentence-transformers. "
            "Run: pip install 'rolloutdiff[models]'"
        ) from error
    try:
        model = SentenceTransformer(name, trust_remote_code=False)
    except Exception as error:  # each library under it has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"Cannot load the embedding model {name}: {cause} "
            "Name a sentence-transformers model on the Hugging Face Hub, or its folder."
        ) from error

    def encode(sentences: Sequence[str]) -> Vectors:
        distinct = {text: place for place, text in enumerate(dict.fromkeys(sentences))}
        vectors = np.asarray(model.encode(list(distinct), show_progress_bar=False), np.float32)
        vectors[[not text.strip() for text in distinct]] = 0
        return vectors[[distinct[text] for text in sentences]]

    return encode
