"""Rollouts -> features and measures. Pure: a rollout's features depend on that rollout alone."""

from rolloutdiff.features.batch import Featurized, featurize
from rolloutdiff.features.spans import find_all_spans, find_spans

#: Raised whenever a rollout could get other features, measures or segments than before.
FEATURIZER_VERSION = 2

__all__ = ["FEATURIZER_VERSION", "Featurized", "featurize", "find_all_spans", "find_spans"]
