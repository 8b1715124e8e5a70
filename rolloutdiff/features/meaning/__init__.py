"""What sentences mean: their vectors, and the concepts that are found among them."""

from rolloutdiff.features.meaning.concepts import Concepts
from rolloutdiff.features.meaning.vectors import embed

__all__ = ["Concepts", "embed"]
