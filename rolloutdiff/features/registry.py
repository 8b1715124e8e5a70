"""The featurizers, and all the kinds and measures that they declare."""

from __future__ import annotations

from typing import Any

from rolloutdiff.config import FeatureSettings
from rolloutdiff.features import form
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
    Kind("answer", "gives {} answers", always_kept=True),
    Kind("track", "shows the tracked behaviour {}", always_kept=True),
)

OWNERS = {kind.name: each for each in FEATURIZERS for kind in each.kinds}
KINDS = {kind.name: kind for each in FEATURIZERS for kind in each.kinds}
KINDS |= {kind.name: kind for kind in ADDED_KINDS}

#: Every measure that is computed from a rollout's text -> meaning.
MEASURES = {name: meaning for each in FEATURIZERS for name, meaning in each.measures.items()}
#: How the text looks. Each is null where it is undefined, such as a share of no letters.
FORM_MEASURES = form.MEASURES
#: How much there is of it, and how much of that is repeated. They are never null.
TEXT_MEASURES = {name: meaning for name, meaning in MEASURES.items() if name not in FORM_MEASURES}
#: Measure -> how a rise is said, and a fall.
MEASURE_TITLES = {
    "length": ("writes longer responses", "writes shorter responses"),
    "reasoning_length": ("reasons at greater length", "writes less reasoning"),
    "answer_length": ("writes longer answers", "writes shorter answers"),
    "turns": ("takes more turns", "takes fewer turns"),
    "tool_calls": ("makes more tool calls", "makes fewer tool calls"),
    "repetition": ("repeats itself more", "repeats itself less"),
    "truncated": ("is cut off more often", "is cut off less often"),
    "capital_share": ("writes more in capitals", "writes less in capitals"),
    "digit_share": ("writes more digits", "writes fewer digits"),
    "symbol_share": ("writes more punctuation and symbols", "writes less punctuation and symbols"),
    "non_ascii_share": ("writes more non-ASCII characters", "writes fewer non-ASCII characters"),
    "markup": ("uses more Markdown formatting", "uses less Markdown formatting"),
    "top_word_count": ("repeats one word more", "repeats one word less"),
    "prompt_overlap": ("copies more from the prompt", "copies less from the prompt"),
}


def featurizers(settings: FeatureSettings = FeatureSettings()) -> list[Featurizer]:
    return [each(settings) for each in FEATURIZERS]


def fitting(settings: FeatureSettings) -> list[FittingFeaturizer[Any]]:
    """Those with a second stage, not yet fitted."""
    return [each for each in featurizers(settings) if isinstance(each, FittingFeaturizer)]
