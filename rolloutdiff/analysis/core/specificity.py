"""Which feature names a behaviour best: `isinstance`, not `if`."""

from __future__ import annotations

from rolloutdiff.features.naming import NGRAM_KINDS, kind

GENERIC = 0.6
#: Kinds of statement, and bare punctuation at either end of a response.
VAGUE = 0.7
#: Things that are defined, called, run or touched.
CONCRETE = 0.95
_STRUCTURE_KINDS = ("syntax", "return", "fence")
_BY_KIND = {
    **dict.fromkeys(("family", "conduct"), 1.0),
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
    . , : ; ' " ` ( ) - ， 。 、 的 了 是""".split()  # noqa: SIM905
)


def is_structure(feature: str) -> bool:
    """A kind of statement, a function word or punctuation: form, with nothing said."""
    if kind(feature) in NGRAM_KINDS:
        return not _content_words(feature)
    return kind(feature) in _STRUCTURE_KINDS


def _content_words(ngram: str) -> list[str]:
    words = ngram.partition(":")[2].split(" ")
    return [word for word in words if word not in _FUNCTION_WORDS and not word.isdigit()]


def specificity(feature: str) -> float:
    """From `GENERIC`, for function words and everyday punctuation, up to 1."""
    prefix = kind(feature)
    if prefix not in NGRAM_KINDS:
        return _BY_KIND.get(prefix, 0.85)
    parts = feature.partition(":")[2].split(" ")
    telling = _content_words(feature)
    if not telling:
        return VAGUE if prefix in ("opens", "ends") else GENERIC
    # Longer words are rarer and say more; a function word or a symbol beside one adds nothing.
    letters = sum(1 if c.isascii() else 4 for part in telling for c in part if c.isalpha())
    padded = len(telling) < len(parts)
    return 0.76 + 0.01 * min(letters, 12) - 0.03 * padded + 0.01 * (prefix == "text")
