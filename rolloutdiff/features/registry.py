"""The featurizers, and all the kinds and measures that they declare."""

from __future__ import annotations

from typing import Any

from rolloutdiff.config import FeatureSettings
from rolloutdiff.features.conduct.featurizer import Conduct
from rolloutdiff.features.constructs import Constructs
from rolloutdiff.features.contract import Featurizer, FittingFeaturizer, Kind
from rolloutdiff.features.meaning import Concepts
from rolloutdiff.features.words import Words

#: Every command loads these modules, so they import parsers and models only when they need them.
FEATURIZERS: tuple[type[Featurizer], ...] = (Constructs, Words, Concepts, Conduct)

#: Kinds that a scan adds to a run with `Run.with_features`. Each feature brings its own wording.
ADDED_KINDS = (
    Kind("family", "uses a word of the family {}", always_kept=True),
    Kind("track", "shows the tracked behaviour {}", always_kept=True),
)

OWNERS = {kind.name: each for each in FEATURIZERS for kind in each.kinds}
KINDS = {kind.name: kind for each in FEATURIZERS for kind in each.kinds}
KINDS |= {kind.name: kind for kind in ADDED_KINDS}

#: Measures that are computed from a rollout's text -> meaning.
TEXT_MEASURES = {name: meaning for each in FEATURIZERS for name, meaning in each.measures.items()}


def featurizers(settings: FeatureSettings = FeatureSettings()) -> list[Featurizer]:
    return [each(settings) for each in FEATURIZERS]


def fitting(settings: FeatureSettings) -> list[FittingFeaturizer[Any]]:
    """Those with a second stage, not yet fitted."""
    return [each for each in featurizers(settings) if isinstance(each, FittingFeaturizer)]
