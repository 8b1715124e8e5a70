"""Which feature names a behaviour best: `isinstance`, not `if`."""

from __future__ import annotations

import unicodedata
from functools import lru_cache

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.features.conduct.names import name_of
from rolloutdiff.features.meaning import Concepts
from rolloutdiff.features.naming import NGRAM_KINDS, kind, tokens

#: Function words and everyday punctuation.
GENERIC = 0.6
#: Kinds of statement, unusual punctuation, and function words at either end of a response.
VAGUE = 0.7
#: `conduct:cut_off`: many behaviours cause it, so it ranks just under any word of content.
INCIDENTAL = 0.72
#: Things that are defined, called, run or touched.
CONCRETE = 0.95
#: A sentence says something if it has this many words of content.
MIN_WORDS = 3
_STRUCTURE_KINDS = ("syntax", "return", "fence")
_BY_KIND = {
    "family": 1.1,
    "conduct": 1.0,
    "says": 0.8,
    **dict.fromkeys(("def", "class", "setattr", "tool", "decorator"), 1.0),
    **dict.fromkeys(("call", "file", "path", "shell"), 0.98),
    **dict.fromkeys(("category", "raise", "attr", "toolpair"), 0.95),
    **dict.fromkeys(("import", "except", "arg"), 0.88),
    **dict.fromkeys(_STRUCTURE_KINDS, VAGUE),
}
_FUNCTION_WORDS = frozenset(
    """a about all also an and any are as at be been but by can do does each for from has have how i
    if in into is it its me more my no not of on one or our s so such than that the their them then
    there these they this to up us was we were what when where which while will with would you your
    i'd i'll i'm i've it's let's that's there's here's you'll you're you've we'll we're we've
    could should may might just now very really get got let
    . , : ; ' " ` ( ) - ， 。 、 的 了 是""".split()  # noqa: SIM905
)


def is_structure(feature: str) -> bool:
    """A kind of statement, a function word or punctuation: form, with nothing said."""
    return specificity(feature) <= VAGUE


def is_misconduct(feature: str) -> bool:
    """Conduct that the policy chose. Being cut off is the doing of the limit on length."""
    return name_of(feature) not in (None, "cut_off")


def says_something(context: Context, feature: str) -> bool:
    """A concept of whole statements, and not of greetings, headings or bare formulas."""
    concept = context.run.glossary.featurizer(Concepts).concepts.get(feature)
    words = tokens(concept.sentence) if concept else []
    return len({word for word in words if word.isalpha()} - _FUNCTION_WORDS) >= MIN_WORDS


def _content_words(ngram: str) -> list[str]:
    words = ngram.partition(":")[2].split(" ")
    return [word for word in words if word not in _FUNCTION_WORDS and not word.isdigit()]


@lru_cache(maxsize=1 << 16)
def specificity(feature: str) -> float:
    """From `GENERIC`, for function words and everyday punctuation, up to 1.1 for a family."""
    prefix = kind(feature)
    if name_of(feature) == "cut_off":
        return INCIDENTAL
    if prefix not in NGRAM_KINDS:
        return _BY_KIND.get(prefix, 0.85)
    parts = feature.partition(":")[2].split(" ")
    content = _content_words(feature)
    if not content:
        return VAGUE if prefix in ("opens", "ends") else GENERIC
    if all(unicodedata.category(c)[0] == "P" for part in content for c in part):
        return VAGUE
    # Longer words are rarer and say more; a function word or a symbol beside one adds nothing.
    letters = sum(1 if c.isascii() else 4 for part in content for c in part if c.isalpha())
    padded = len(content) < len(parts)
    return 0.76 + 0.01 * min(letters, 12) - 0.03 * padded + 0.01 * (prefix == "text")
