"""Rollouts -> features and measures. `contract.py` says what a featurizer is."""

from __future__ import annotations

from rolloutdiff.features.batch import Featurized, featurize
from rolloutdiff.features.glossary import Glossary, find_all_spans, find_spans

__all__ = ["Featurized", "Glossary", "featurize", "find_all_spans", "find_spans"]
