"""Each rollout's final answer, and whether it is the gold one."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import polars as pl

from rolloutdiff.signatures.equivalence import LONGEST, NUMBER, is_words, same_maths, same_words

#: A gold answer with more words than this is prose or code, which matching cannot judge.
MOST_WORDS = 8
#: About how many characters a closing sentence has.
SENTENCE = 80

_BOX = r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*)\}"
_TAG = r"(?:final_)?(?:answer|solution|ANSWER|SOLUTION)>"
#: The ways to mark an answer, the surest first. Whichever group takes part holds the answer.
_MARKS = (
    rf"<{_TAG}((?:[^<]|<[^/a-zA-Z])*)(?:</|\z)|{_BOX}|#### *([^\sa-zA-Z#*][^\s<]*|[^\s<]+) *(?m:$)"
    r"|#### *(\\?\$?-?[0-9][0-9,]*(?:[./][0-9]+)?)(?:<| )",
    r"(?:[Aa]nswer|ANSWER)(?: is:?|\**:|\": ?)[\s*]*((?:[^\n.<]|\.[^\s<])+)",
)
_LETTERS = r"^\W*(?:[Oo]ption )?\(?([A-J](?:\W+(?:or |and )?\(?[A-J])*\W*$|[A-J][.):])"
_CONCLUDES = r"(?i)\b(?:so|therefore|thus|hence|overall|final\w*|conclu\w+)\b[^.]*[.!]\W*$"


def stated(text: pl.Expr) -> pl.Expr:
    """The last answer that a text marks as one, with its mark; null if there is none."""
    return pl.coalesce(text.str.extract_all(mark).list.last() for mark in _MARKS)


def unmarked(mark: pl.Expr) -> pl.Expr:
    """What a mark holds. A box inside another mark is the answer."""
    groups = mark.str.extract_groups("|".join(_MARKS)).struct.field("*")
    return pl.coalesce(mark.str.extract(_BOX), groups).str.strip_chars(" \t\r\n*")


def final_answers(texts: pl.DataFrame) -> pl.DataFrame:
    """From `Run.texts`: `text`, which is what the policy wrote last and starts at `start` of the
    completion; `reply`, its part after any reasoning; the `mark` in that, and what is `given`."""
    field, text = pl.element().struct.field, pl.col("text")
    own = pl.col("pieces").list.filter(field("by_policy")).list.last().struct
    whole = pl.when(pl.col("pieces").list.len() > 0).then(0).otherwise(2**31 - 1)
    start = own.field("start").fill_null(0)
    cut = (
        pl.col("completion")
        .fill_null("")
        .str.slice(start, own.field("end").fill_null(whole) - start)
    )
    reply = text.str.split("</think>").list.last().str.replace(r"(?:\s|<\|[^<>]*\|>|</s>)+$", "")
    return (
        texts.lazy()
        .select(start=start, text=cut)
        .with_columns(reply=reply)
        .with_columns(reply=pl.when(pl.col("reply") != "").then("reply").otherwise(text))
        .with_columns(mark=stated(pl.col("reply")))
        .with_columns(given=unmarked(pl.col("mark")))
        .collect()
    )


def gold_answers(cells: pl.Series) -> pl.DataFrame:
    """For each distinct `cell`: the answers that are `accepted`, the first of them as `gold`, and
    their `kind`: letter, maths or words, or null if matching cannot judge them."""
    frame = cells.drop_nulls().unique().to_frame("cell")
    inner = pl.coalesce(unmarked(stated(pl.col("cell"))), pl.col("cell").str.strip_chars())
    texts = frame.select(pl.when(pl.col("cell").str.starts_with("{")).then("cell").otherwise(inner))
    accepted = [_accepted(text) for text in texts.to_series()]
    return frame.with_columns(
        accepted=pl.Series(accepted, dtype=pl.List(pl.String)),
        kind=pl.Series([_kind(each[0]) for each in accepted], dtype=pl.String),
    ).with_columns(gold=pl.col("accepted").list.first())


def _accepted(cell: str) -> list[str]:
    """An object holds the answer under a key, and a list of texts holds its other names."""
    try:
        value = json.loads(cell) if cell.startswith(("{", "[")) else cell
    except (ValueError, RecursionError):
        return [cell]
    if isinstance(value, dict):
        keys = [key for key in value if re.search("truth|gold|answer|target|solution", key)]
        value = value[keys[0]] if keys else "\n"
    if isinstance(value, list) and value:
        if len(value) == 1 or all(isinstance(each, str) for each in value):
            return [str(each) for each in value]
        return [str(value)]
    return [str(value)]


def _kind(gold: str) -> str | None:
    if re.fullmatch(r"\(?[A-J]\)?", gold):
        return "letter"
    if not gold or "\n" in gold or len(gold) > LONGEST or gold.startswith(('{"', "{'")):
        return None
    if not is_words(gold):
        return "maths"
    return None if len(gold.split()) > MOST_WORDS or re.search(r"\w\(|[=;]", gold) else "words"


def judge(answers: pl.DataFrame, labels: Sequence[str]) -> pl.DataFrame:
    """From the columns of `final_answers` and `gold_answers`, and `truncated`: what is `given`,
    whether that is `marked`, `several` or `right`, and whether the gold answer is a `label`, one
    of the words that all gold answers are chosen from."""
    given, reply, gold, kind, marked, label, named = map(
        pl.col, ("given", "reply", "gold", "kind", "marked", "label", "named")
    )
    ending, choice = reply.str.tail(LONGEST), label | (kind == "letter")
    # Where no answer is marked, the last number or the last words stand for it.
    implied = (
        pl.when(pl.col("truncated").fill_null(False) | choice)
        .then(None)
        .when(kind == "maths")
        .then(ending.str.extract_all(NUMBER).list.last())
        .otherwise(ending)
    )
    found = (
        pl.when(named.list.len() == 1)
        .then(named.list.first())
        .otherwise(pl.coalesce(given, implied))
    )
    # Prose that weighs the labels and then concludes, or has only two to speak of, is no list.
    weighs = ~marked & label & (reply.str.contains(_CONCLUDES) | (len(labels) <= 2))
    many, none = named.list.len() > 1, named.list.len() == 0
    frame = _with_same(
        answers.lazy()
        .with_columns(marked=given.is_not_null(), label=gold.str.to_lowercase().is_in(labels))
        .with_columns(named=_candidates(labels).list.unique().fill_null([]))
        .with_columns(
            given=found.replace("", None),
            several=many & ~weighs,
            unclear=kind.is_null() | (many & weighs) | (choice & none & marked & (given != "")),
        )
        .collect()
    )
    same = pl.when(given.is_null() | pl.col("several")).then(False).otherwise("same")
    # An answer with no mark may be in the last sentence, though it is not the last number.
    closing = reply.str.tail(SENTENCE)
    as_number = closing.str.extract_all(NUMBER).list.contains(gold)
    as_formula = closing.str.contains(gold, literal=True) & ~gold.str.contains(f"^{NUMBER}$")
    overlooked = ~marked & (kind == "maths") & (as_number | as_formula)
    right = pl.when(~pl.col("unclear") & (same | ~overlooked)).then(same)
    # A reply that is nothing but its answer needs no mark.
    bare = reply.str.strip_chars(" \n.").str.to_lowercase() == given.str.to_lowercase()
    marked = marked | bare.fill_null(False)
    return frame.select("given", "several", "label", "gold", "kind", marked=marked, right=right)


def _candidates(labels: Sequence[str]) -> pl.Expr:
    """The letters, the labels or the bare numbers that an answer names."""
    given, reply = pl.col("given"), pl.col("reply")
    any_label = "|".join(map(pl.escape_regex, sorted(labels, key=len, reverse=True)))
    letters = pl.when(pl.col("kind") == "letter").then(pl.coalesce(given, reply))
    words = pl.when("label").then(pl.coalesce(given, reply.str.tail(LONGEST)))
    numbers = pl.when(pl.col("gold").str.contains(f"^{NUMBER}$")).then(given)
    return pl.coalesce(
        letters.str.extract(_LETTERS).str.extract_all(r"\b[A-J]\b"),
        words.str.to_lowercase().str.extract_all(rf"\b(?:{any_label})\b"),
        numbers.str.extract(rf"^({NUMBER}(?:(?:,? or |[,;] ){NUMBER})+)$").str.extract_all(NUMBER),
    )


def _with_same(frame: pl.DataFrame) -> pl.DataFrame:
    """Adds `same`. Only the distinct pairs that are not plainly alike or unlike are worked out."""
    given, gold = pl.col("given"), pl.col("gold")
    whole = r"^-?[1-9][0-9]*$"
    plain = (given == gold) | (given.str.contains(whole) & gold.str.contains(whole))
    pairs = frame.filter(~plain, pl.col("kind").is_not_null()).unique(["given", "cell"])
    same = [_same(*row) for row in pairs.select("given", "accepted", "kind").iter_rows()]
    pairs = pairs.select("given", "cell", same=pl.Series(same, dtype=pl.Boolean))
    frame = frame.join(pairs, on=["given", "cell"], how="left", maintain_order="left")
    return frame.with_columns(same=pl.when(plain).then(given == gold).otherwise("same"))


def _same(given: str, accepted: list[str], kind: str) -> bool | None:
    if kind == "letter":
        return given in accepted[0]
    verdicts = {(same_maths if kind == "maths" else same_words)(given, each) for each in accepted}
    return True if True in verdicts else None if None in verdicts else False
