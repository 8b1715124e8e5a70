"""Which feature names a behaviour best: `isinstance`, not `if`."""

from __future__ import annotations

from rolloutdiff.features.naming import NGRAM_KINDS, kind

GENERIC = 0.6
_BY_KIND = {
    **dict.fromkeys(("def", "class", "setattr", "tool", "decorator"), 1.0),
    **dict.fromkeys(("call", "file", "path", "shell"), 0.98),
    **dict.fromkeys(("category", "raise", "attr", "toolpair"), 0.95),
    **dict.fromkeys(("import", "except", "arg"), 0.88),
    **dict.fromkeys(("syntax", "return", "fence"), 0.7),
}
_FUNCTION_WORDS = frozenset(
    """a about all also an and any are as at be been but by can do does each for from has have how i
    if in into is it its me more my no not of on one or our s so such than that the their them then
    there these they this to up us was we were what when where which while will with would you your
    . , : ; ' " ` ( ) - ， 。 、 的 了 是""".split()  # noqa: SIM905
)


def specificity(feature: str) -> float:
    """From `GENERIC`, for function words and everyday punctuation, up to 1."""
    prefix = kind(feature)
    if prefix not in NGRAM_KINDS:
        return _BY_KIND.get(prefix, 0.85)
    parts = feature.partition(":")[2].split(" ")
    telling = [part for part in parts if part not in _FUNCTION_WORDS and not part.isdigit()]
    if prefix in ("opens", "ends"):
        return 0.88 if telling else 0.7
    if not telling:
        return GENERIC
    words = sum(len(part) > 1 or not part.isascii() for part in telling)
    return 0.78 + 0.04 * words + 0.02 * (prefix == "text")
