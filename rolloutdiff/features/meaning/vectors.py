"""Sentences as vectors: from the word vectors in wordllama's wheel, or from a named model."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.errors import UsageError

Vectors = NDArray[np.float32]
Texts = Sequence[str] | pl.Series

#: The bundled vectors are trained so that their first dimensions can stand alone.
BUNDLED_DIMENSIONS = 128
#: The tokens of this many words are remembered.
_KNOWN_WORDS = 1 << 15


def embed(sentences: Texts, model: str | None = None) -> Vectors:
    """A row of length 1 for each sentence, so that a dot product is a cosine; zeros for a blank.

    `model` is `FeatureSettings.embedding_model`.
    """
    encode = _named_model(model) if model else _bundled_model()
    return unit(encode(sentences) if len(sentences) else encode([""])[:0])


def unit(vectors: NDArray[np.floating]) -> Vectors:
    """Rows scaled to length 1. One that is zero but for rounding becomes zero."""
    return np.asarray(vectors / lengths(vectors)[:, None], np.float32)


def lengths(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    """Of the rows, to divide by: infinite for one that is zero but for rounding."""
    found = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.where(found > 1e-4, found, np.inf)


@cache
def _bundled_model() -> Callable[[Texts], Vectors]:
    """The sum of a sentence's token vectors, as wordllama defines it.

    Its two files are read directly, because importing it takes a second and reconfigures logging,
    and its loader falls back on a download.
    """
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    path = distribution("wordllama").locate_file
    tokenizer: Any = Tokenizer.from_file(
        str(path("wordllama/tokenizers/l2_supercat_tokenizer_config.json"))
    )
    # From tokenizers 1.0 on. sentence-transformers needs an older one.
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
    weights = load_file(str(path("wordllama/weights/l2_supercat_256.safetensors")))
    table = weights["embedding.weight"][:, :BUNDLED_DIMENSIONS].astype(np.float32)

    @lru_cache(_KNOWN_WORDS)
    def tokens_of(word: str) -> bytes:
        return array("i", tokenizer.encode(word, add_special_tokens=False).ids).tobytes()

    def encode(sentences: Texts) -> Vectors:
        # No token crosses a space, so each distinct word is tokenized and summed once.
        split = pl.Series(sentences, dtype=pl.String).str.split(" ")
        distinct, numbers = _number(split.explode())
        tokens = list(map(tokens_of, distinct))
        counts = np.fromiter(map(len, tokens), np.int32, len(tokens)) // np.intc().itemsize
        word_vectors = _sums(table, np.frombuffer(b"".join(tokens), np.intc), counts)
        return _sums(word_vectors, numbers, split.list.len().to_numpy())

    return encode


def _number(words: pl.Series) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct words, and each word's place among them. Hashes are quicker to compare."""
    hashes = words.hash()
    firsts = hashes.arg_unique()
    places = pl.int_range(len(firsts), dtype=pl.Int32, eager=True)
    numbers = hashes.replace_strict(hashes.gather(firsts), places)
    return words.gather(firsts).to_list(), numbers.to_numpy()


def _sums(rows: Vectors, members: NDArray[np.integer], counts: NDArray[np.integer]) -> Vectors:
    """The sum of the rows named by each stretch of `members`, whose lengths are `counts`."""
    from scipy import sparse

    starts = np.concatenate([[0], np.cumsum(counts)]).astype(members.dtype)
    ones = np.ones(len(members), np.float32)
    return np.asarray(sparse.csr_array((ones, members, starts), (len(counts), len(rows))) @ rows)


@cache
def _named_model(name: str) -> Callable[[Texts], Vectors]:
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

    def encode(sentences: Texts) -> Vectors:
        distinct = {text: place for place, text in enumerate(dict.fromkeys(sentences))}
        vectors = np.asarray(model.encode(list(distinct), show_progress_bar=False), np.float32)
        vectors[[not text.strip() for text in distinct]] = 0
        return vectors[[distinct[text] for text in sentences]]

    return encode
