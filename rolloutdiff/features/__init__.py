"""Rollouts -> features and measures. `contract.py` says what a featurizer is."""

from __future__ import annotations

from rolloutdiff.features.batch import featurize
from rolloutdiff.features.glossary import Glossary

__all__ = ["Glossary", "featurize"]
