"""What sentences mean: their vectors, and the concepts that are found among them."""

from rolloutdiff.features.meaning.concepts import Concepts, Sentence
from rolloutdiff.features.meaning.model import Concept
from rolloutdiff.features.meaning.sentences import find_sentences
from rolloutdiff.features.meaning.vectors import embed

__all__ = ["Concept", "Concepts", "Sentence", "embed", "find_sentences"]
