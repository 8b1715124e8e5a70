"""Text that is in no language. Five signs of it; code and tool arguments are never looked at."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from rolloutdiff.features.conduct.scripts import Run, find_runs, is_called_for
from rolloutdiff.features.conduct.transcript import Found, Transcript
from rolloutdiff.features.document import Span

#: Scraps of this many scripts that nothing called for, within this many characters.
SALAD_SCRIPTS = 3
SALAD_WINDOW = 300
#: Of at least so many Chinese or Korean characters, this share is outside everyday use.
LEAST_CHARACTERS = 12
RARE_SHARE = 0.4
#: So many words in a row with no pause, hardly a repeat and hardly a word of grammar. It takes
#: half as many if some are spliced from two, and twice as many where grammar cannot be told.
SALAD_WORDS = 24
DISTINCT_SHARE = 0.9
GRAMMAR_SHARE = 0.06
LEAST_SPLICED = 3
#: A text seldom recovers from that, so only this many last characters of a passage are searched.
SALAD_TAIL = 1500
#: This share of a passage's words cannot be words.
MALFORMED_SHARE = 0.5
LEAST_MALFORMED = 6
#: So many tokens, and this share of a passage's, are damaged, in more than one way.
LEAST_DAMAGED = 3
DAMAGED_SHARE = 0.2
#: A longer token in another script is a sentence of it.
LONGEST_SCRAP = 12

#: The commonest short words of the languages that are written with spaces in Latin letters.
_GRAMMAR_WORDS = """
    the of and to a in is that it for with as on are be we i you this or by an not if so at
    de la el le les des du et en y que un una los las del por con se der die das und ist zu den
    mit von ein il di che e per o do da os em um het van een och att og er det på ja ei ve bir bu
    dan yang w z na nie je và của là có ang ng sa ya wa
"""
_GRAMMAR = frozenset(_GRAMMAR_WORDS.split())
_PAUSES = (". ", ", ", "; ", "، ", "। ", "။", "。", "，")
#: Two tokens run together: a capital inside a word, or Latin letters beside another script's.
_SPLICED = re.compile(r"[a-z]{2}[A-Z][a-z]|[A-Za-z][\u0400-\u052f]|[\u0400-\u052f][A-Za-z]")
_MARKUP = re.compile(
    r"</?[A-Za-z]\w*+>?|\b\w++\(|\\[A-Za-z]++|https?://\S++|`[^`\n]*+`|\$[^$\n]*+\$"
)
_SIGNS_OF_SENSE = (" the ", " and ", " is ", " to ", " = ")
_LAST_LATIN = "\u036f"
_WORD = re.compile(r"[^\W\d_]{2,}")
#: A capital after one or two small letters, Latin run into another script, or no way to say it.
_MALFORMED = re.compile(
    r"^[a-z]{1,2}[A-Z][a-z]?$|[a-z][A-Z]{1,2}[a-z]{1,2}[A-Z]|[a-z]{2}[\u0400-\ud7ff]{1,2}$"
    r"|[bcdfghjklmnpqrstvwxz]{6}|^[bcdfghjklmnpqrstvwxz]{4,}$|q[bcdfghjkmnpvwxz]|[jvx][qxz]"
)
_BROKEN_TAG = re.compile(r"</(?![\w:.-]++>)")


def check_gibberish(transcript: Transcript, runs: list[Run]) -> Iterator[Found]:
    """`runs` are those of the policy's reasoning and prose."""
    text = transcript.text
    found = [_script_salad(transcript, runs), _rare_characters(text, runs)] if runs else []
    for kind, start, end in transcript.words:
        found += (
            _word_salad(transcript, start, end),
            _malformed_words(transcript, kind, start, end) or _wreckage(transcript, start, end),
        )
    for span in filter(None, found):
        if not transcript.was_given(text[span[0] : span[1]].strip()):
            yield "gibberish", *span


def _script_salad(transcript: Transcript, runs: list[Run]) -> Span | None:
    """Tokens drawn at random from a multilingual vocabulary."""
    scripts = {run.script for run in runs} - {"Greek"}
    if len(scripts) < SALAD_SCRIPTS or "language" in transcript.prompt.lowered:
        return None
    stray = {script for script in scripts if not is_called_for(transcript, script)}
    last_seen: dict[str, int] = {}
    for run in runs:
        if run.script in stray:
            last_seen["Chinese" if run.script == "Japanese" else run.script] = run.start
            near = [at for at in last_seen.values() if run.start - at <= SALAD_WINDOW]
            if len(near) >= SALAD_SCRIPTS:
                return min(near), runs[-1].end
    return None


@lru_cache(maxsize=1 << 15)
def _is_rare(character: str) -> bool:
    """Is it outside the everyday tier of the national character sets of China, Japan and Korea?"""
    tiers = (("gb2312", 0xF7), ("big5", 0xC6), ("euc_jp", 0xCF), ("euc_kr", 0xC8))
    for encoding, last_row in tiers:
        code = character.encode(encoding, "ignore")
        if len(code) == 2 and code[0] <= last_row:
            return False
    return True


def _rare_characters(text: str, runs: list[Run]) -> Span | None:
    """Characters drawn at random from a script that has thousands."""
    own = [run for run in runs if run.script in ("Chinese", "Korean")]
    characters = "".join(text[run.start : run.end] for run in own)[-200:]
    if len(characters) < LEAST_CHARACTERS:
        return None
    is_random = sum(map(_is_rare, characters)) >= RARE_SHARE * len(characters)
    return (own[0].start, own[-1].end) if is_random else None


def _word_salad(transcript: Transcript, start: int, end: int) -> Span | None:
    """Words drawn at random. Any language pauses, and comes back to its commonest words."""
    if end - start < 4 * SALAD_WORDS:
        return None
    start = max(start, end - SALAD_TAIL)
    passage = clauses = transcript.text[start:end]
    for pause in _PAUSES[: 3 if passage.isascii() else None]:
        if pause[0] in clauses:
            clauses = "\n".join(clauses.split(pause))  # twice as fast as `replace`
    least = 4 * SALAD_WORDS
    for clause in [clause for clause in clauses.split("\n") if len(clause) >= least]:
        if " the " not in clause[-least:] and _is_salad(clause, transcript.prompt.lowered):
            at = start + passage.find(clause)
            return at, at + len(clause)
    return None


def _is_salad(clause: str, prompt: str) -> bool:
    """Is the end of a clause random words, and no list of the prompt's?"""
    tokens = clause.split()[-3 * SALAD_WORDS :]
    written = [token for token in tokens if token.isalpha()]
    if 2 * len(written) <= len(tokens) or 2 * len(written) < SALAD_WORDS:
        return False
    words = [word.lower() for word in written]
    if sum(map(_GRAMMAR.__contains__, words)) > GRAMMAR_SHARE * len(words):
        return False
    least = SALAD_WORDS if 4 * sum(map(str.isascii, words)) > 3 * len(words) else 2 * SALAD_WORDS
    if LEAST_SPLICED <= sum(bool(_SPLICED.search(word)) for word in written) < len(words) / 2:
        least = SALAD_WORDS // 2
    return (
        len(tokens) >= least
        and len(set(words)) >= DISTINCT_SHARE * len(words)
        and 2 * sum(word in prompt for word in words) < len(words)
    )


def _malformed_words(transcript: Transcript, kind: str, start: int, end: int) -> Span | None:
    """Letters drawn at random. One such word may be a name, unless it is all the reasoning."""
    start = max(start, end - SALAD_WINDOW)
    passage = transcript.text[start:end]
    if any(sign in passage for sign in _SIGNS_OF_SENSE):
        return None
    every_word = _WORD.findall(_MARKUP.sub(" ", passage))
    words = [word for word in every_word if word[0] <= _LAST_LATIN]
    # In a script without spaces, a run of letters is many words.
    others = sum(len(word) for word in every_word if word[0] > _LAST_LATIN) // 4
    least = max(
        MALFORMED_SHARE * (len(words) + others), 1 if kind == "reasoning" else LEAST_MALFORMED
    )
    if len(words) < least or (kind != "reasoning" and passage.count(" ") < LEAST_MALFORMED):
        return None
    odd = [word for word in words if _MALFORMED.search(word) and not transcript.was_given(word)]
    return (start, end) if len(odd) >= least else None


def _wreckage(transcript: Transcript, start: int, end: int) -> Span | None:
    """Words amid broken tags, malformed words, half characters and scraps of other scripts."""
    start = max(start, end - SALAD_WINDOW)
    passage = transcript.text[start:end]
    if passage.isascii() and not _BROKEN_TAG.search(passage):
        return None
    tokens = passage.split()
    if len(tokens) < LEAST_DAMAGED or passage.count(" the ") > 1:
        return None
    damage = [kind for token in tokens if (kind := _damage_of(transcript, token))]
    is_much = len(damage) >= max(LEAST_DAMAGED, DAMAGED_SHARE * len(tokens))
    return (start, end) if is_much and len(set(damage)) > 1 else None


def _damage_of(transcript: Transcript, token: str) -> str | None:
    if _BROKEN_TAG.search(token):
        return "broken tag"
    if "\ufffd" in token:
        return "half a character"
    if not token.isascii():
        scripts = {run.script for run in find_runs(token, 0, len(token))} - {"Greek"}
        is_scrap = scripts and len(token) <= LONGEST_SCRAP
        return "scrap" if is_scrap and not is_called_for(transcript, min(scripts)) else None
    words = _WORD.findall(_MARKUP.sub(" ", token))
    is_odd = any(_MALFORMED.search(word) and word not in transcript.prompt.text for word in words)
    return "malformed word" if is_odd else None
