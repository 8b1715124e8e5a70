"""Single values as people write them: numbers in strings, booleans in words, dotted paths."""

from __future__ import annotations

import ast
import json
import math
import re
import unicodedata
import warnings
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from rolloutdiff.readers import limits

MISSING_WORDS = frozenset(
    {"", "nan", "-nan", "none", "null", "na", "n/a", "#n/a", "<na>", "-", "--", "–", "—"}
    | {"inf", "-inf", "+inf", "infinity", "-infinity"}
)
BOOLEAN_WORDS = {"true": True, "false": False, "yes": True, "no": False}
NOT_FINITE_TEXT = r"(?i)\s*(?:np\.\w+\(|tensor\()?[-+]?(?:nan|inf|infinity)(?:[,)].*)?\s*"
_WRAPPED_NUMBER = re.compile(r"(?:np\.\w+|tensor)\(([^,()]+)(?:,.*)?\)")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([,.' \xa0\u202f])[0-9]{3}(?:\1[0-9]{3})*")
_THOUSANDS_GAP = re.compile(r"(?<=[0-9])[ '](?=[0-9]{3}(?![0-9]))")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_STRINGS = re.compile(rf"\[(?:\s*+(?:{_STRING.pattern}))++\s*+\]")
_BARE_NUMBERS = re.compile(r"\[(?:[\s,]*+(?:[-+.0-9e]++|nan|inf|np\.\w+\([^(),]*\)))++\s*+\]")
#: Python's own parser needs hundreds of bytes of memory for each character.
_LITERAL_CHARACTERS = limits.MIB
_SURROGATE = re.compile("[\ud800-\udfff]")
_decode = msgspec.json.Decoder().decode


def parse_json(data: bytes | str) -> Any:
    """JSON as Python writes it, with bare NaN and lone surrogates. Raises `ValueError`."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            text = data if isinstance(data, str) else data.decode(errors="replace")
            return json.loads(text, strict=False)
    except RecursionError:
        raise limits.too_deep() from None


def parse_nested(value: Any) -> Any:
    """The list or object that a string holds as JSON; any other value unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        try:
            return parse_json(value)
        except ValueError:
            return value
    return value


def parse_list(text: str) -> list[Any]:
    """The list that a text spells as JSON, Python or numpy do. It is only parsed, never run."""
    if not (text.startswith("[") and text.endswith("]")):
        return []
    value = parse_nested(text)
    if isinstance(value, str) and len(text) <= _LITERAL_CHARACTERS:
        if _BARE_NUMBERS.fullmatch(text):
            return re.findall(r"[^\s,\[\]]+", text)
        # numpy puts no commas between strings, which Python would then join into one.
        literal = ", ".join(_STRING.findall(text)) if _STRINGS.fullmatch(text) else text[1:-1]
        with (
            suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError),
            warnings.catch_warnings(action="ignore"),  # of a backslash in a model's text
        ):
            value = ast.literal_eval(f"[{literal}]")
    return as_list(value)


def clean_text(text: str) -> str:
    """Lone surrogates cannot be stored, so each becomes one replacement character."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def to_text(value: Any) -> str | None:
    """Whole numbers read the same whether they were stored as 3 or as 3.0."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, bool | list | tuple | dict):
        check_nesting(value)
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value)


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [
            child
            for item in level
            if isinstance(item, list | tuple | dict)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return
    raise limits.too_deep()


def to_number(value: Any) -> float | None:
    """A finite number, or None for a missing one. Raises `ValueError` for anything else."""
    if isinstance(value, str):
        value = _parse_number(value)
    elif isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
        value = _parse_number(value) if isinstance(value, str) else value
    if value is None:
        return None
    if not isinstance(value, int | float | Decimal):
        raise ValueError("not a number")
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def is_not_finite(value: Any) -> bool:
    """Whether a value was logged as NaN or infinity, rather than left empty."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        return re.fullmatch(NOT_FINITE_TEXT, value) is not None
    return isinstance(value, float) and not math.isfinite(value)


def score_or_none(value: Any) -> float | None:
    """As `number_or_none`, but NaN stands for what is not finite, so that it can be counted."""
    return math.nan if is_not_finite(value) else number_or_none(value)


def number_or_none(value: Any) -> float | None:
    try:
        return to_number(value)
    except ValueError:
        return None


def _parse_number(text: str) -> float | None:
    word = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
    if word in MISSING_WORDS:
        return None
    if word in BOOLEAN_WORDS:
        return float(BOOLEAN_WORDS[word])
    if wrapped := _WRAPPED_NUMBER.fullmatch(word):
        word = wrapped[1]
    word = _THOUSANDS_GAP.sub("", word)
    if "_" in word:
        raise ValueError("not a number")
    if "," in word and "." in word:
        word = word.replace("," if word.rfind(".") > word.rfind(",") else ".", "")
    word = word.replace(",", "" if word.count(",") > 1 and _is_grouped(word) else ".")
    return float(word[:-1]) / 100 if word.endswith("%") else float(word)


def _is_grouped(number: str) -> bool:
    return _THOUSANDS.fullmatch(number.lstrip("+-")) is not None


def separator_of(number: str) -> str | None:
    """What sets off the decimals: `comma`, `point`, or `unclear` as in 1,200."""
    if number.rfind(",") < number.rfind("."):
        return "point"
    if number.count(",") != 1:
        return None
    return "unclear" if _is_grouped(number.strip()) else "comma"


def to_step(value: Any) -> int | None:
    """A whole number, also from `1,200` or `step_12`. Raises `ValueError` for anything else."""
    if isinstance(value, str):
        text = value.strip()
        if _THOUSANDS.fullmatch(text) and not text.endswith(".000"):
            value = re.sub(r"\D", "", text)
        elif labelled := re.fullmatch(r"[A-Za-z][A-Za-z_ -]*([0-9]+)", text):
            value = labelled[1]
    number = to_number(value)
    if number is None:
        return None
    if not number.is_integer() or abs(number) > 2**53:
        raise ValueError("not a whole number")
    return int(number)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Global Step`, `globalStep` and `global-step` are all `global_step`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip())
    return re.sub(r"[\s_-]+", "_", spaced).lower()


def dig(value: Any, *keys: Any) -> Any:
    """`value[key][key]...`, or None where the way ends."""
    for key in keys:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and re.fullmatch(r"-?[0-9]+", str(key)):
            value = value[int(key)] if -len(value) <= int(key) < len(value) else None
        else:
            return None
    return value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
