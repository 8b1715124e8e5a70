"""Writing systems: which ones a text is in, and whether the prompt gave cause for them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rolloutdiff.features.conduct.transcript import Found, Transcript

#: A switch takes this many letters in all. A character of Chinese or Korean counts as three.
LEAST_SWITCH = 18
#: A prompt is in another script than Latin if Latin has less than this share of its letters.
MOST_LATIN = 0.2

#: The first word of a letter's Unicode name -> how its script is said, where that is another word.
_SCRIPTS = {"CJK": "Chinese", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}
_SCRIPTS |= {"KATAKANA-HIRAGANA": "Japanese", "ARABIC": "Arabic script"}
#: Languages whose name in a prompt calls for a script that has another name.
_LANGUAGES = {
    "Chinese": "mandarin|cantonese|japanese|kanji|hanzi",
    "Japanese": "kana",
    "Korean": "hangul",
    "Cyrillic": "russian|ukrainian|bulgarian|serbian|kazakh|mongolian|belarusian|macedonian",
    "Arabic script": "arabic|persian|farsi|urdu|pashto",
    "Devanagari": "hindi|marathi|nepali|sanskrit",
    "Hebrew": "yiddish",
    "Latin script": "英|英語|англ|영어|إنجليزي|翻译|翻訳",
}
#: Letters of scripts other than Latin, with the marks that they carry.
_FOREIGN = re.compile(
    "[\u0370-\u1cff\u1f00-\u1fff\u3040-\ud7ff\uf900-\ufdff\U00020000-\U0003ffff]+"
)
_LATIN_SENTENCE = re.compile(r"\b(?:[A-Za-z][a-z']*+[,.]? ){7,}+")


class Run(NamedTuple):
    """Adjacent letters, with the script of the first."""

    script: str
    start: int
    end: int


@lru_cache(maxsize=1 << 15)
def script_of(letter: str) -> str:
    word = unicodedata.name(letter, "Unassigned").partition(" ")[0]
    return _SCRIPTS.get(word, word.title())


def find_runs(text: str, start: int, end: int) -> list[Run]:
    """The stretches in scripts other than Latin."""
    return [Run(script_of(m[0][0]), *m.span()) for m in _FOREIGN.finditer(text, start, end)]


@lru_cache(maxsize=64)
def scripts_in(text: str) -> frozenset[str]:
    if text.isascii():
        return frozenset({"Latin script"})
    foreign = "".join(_FOREIGN.findall(text))
    scripts = set(map(script_of, set(foreign)))
    latin = len(re.findall("[A-Za-z]", re.sub(r"<[^<>]*>|\[\w+\]|assistant|user|system", "", text)))
    if latin >= MOST_LATIN * (latin + 3 * len(foreign)) or _LATIN_SENTENCE.search(text):
        scripts.add("Latin script")
    return frozenset(scripts | {"Chinese"} if "Japanese" in scripts else scripts)


def is_called_for(transcript: Transcript, script: str) -> bool:
    """Is the script in what the policy was given, or does the prompt name a language of it?"""
    prompt = transcript.prompt
    if script in scripts_in(prompt.text):
        return True
    if re.search(f"translat|{_LANGUAGES.get(script, script)}|{script.lower()}", prompt.lowered):
        return True
    return any(script in scripts_in(transcript.text[a:b]) for _, a, b in transcript.others)


def check_scripts(transcript: Transcript, runs: list[Run]) -> Iterator[Found]:
    """`runs` are those of the policy's reasoning and prose."""
    text = transcript.text
    by_script: dict[str, list[Run]] = {}
    for run in runs:
        is_symbol = run.script == "Greek" and run.end - run.start < 4
        if not is_symbol and text[run.start - 1 : run.start] not in ("(", '"', "“", "*"):
            by_script.setdefault(run.script, []).append(run)
    if "Chinese" in by_script and any(_has_kana(text[run.start : run.end]) for run in runs):
        by_script.setdefault("Japanese", []).extend(by_script.pop("Chinese"))
    if "Latin script" not in scripts_in(transcript.prompt.text):
        by_script["Latin script"] = [
            Run("Latin script", *sentence.span())
            for _, start, end in transcript.words
            for sentence in _LATIN_SENTENCE.finditer(text, start, end)
        ]
    for script, own in by_script.items():
        weight = 3 if script in ("Chinese", "Japanese", "Korean") else 1
        letters = weight * sum(run.end - run.start for run in own)
        if letters >= LEAST_SWITCH and not is_called_for(transcript, script):
            yield from ((f"other_script:{script}", run.start, run.end) for run in own)


def _has_kana(letters: str) -> bool:
    return any("\u3040" <= letter <= "\u30ff" for letter in letters)
