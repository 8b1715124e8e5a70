"""Whether two short answers mean the same. Nothing in them is ever run."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

#: A longer answer is not compared, which bounds the time that one comparison takes.
LONGEST = 300
#: Values this close, but not equal, may be one value rounded in two ways.
ROUNDING = 0.01

NUMBER = r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:/\d+)?"
#: In order, what turns LaTeX and plain maths into one spelling.
_SPELLING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:left|right|displaystyle|[!,;: ()\[\]])|\\?[$%€£°`]|\*\*|\^\{?\\circ\}?", ""),
        (r"(?<=\d)(?:,|\{,\})(?=\d{3}\b)", ""),
        (r"(?<=[\d}])\s*\\(?:text\w*|mbox|mathrm)\{[^{}\d]*\}(?:\^\d)?[\s.]*$", ""),
        (r"\\(?:text\w*|mbox|math\w\w)\{([^{}]*)\}", r"\1"),
        (r"(?<=[\d}])(?: +(?!pi\b)[a-zA-Z]{2,})+[\s.]*$|^\s*[a-zA-Z]\s*=|[\s.\\]+$", ""),
        (r"\\[dt]?frac\s*(\d|\{[^{}]*\})\s*(\d|\{[^{}]*\})", r"\\frac{\1}{\2}"),
        (r"(\d+)\s*\\frac\{\{?(\d+)\}?\}\{\{?(\d+)\}?\}|(\d+) (\d+)/(\d+)", r"(\1\4+\2\5/\3\6)"),
        (r"(?:\\?sqrt|√)\s*(\d+)", r"sqrt{\1}"),
        (r"\\[dt]?frac", r"\\frac"),
        (r"\\cdot|\\times|×", "*"),
        (r"−", "-"),
    )
]
_TOKEN = re.compile(r"\d+\.?\d*|\.\d+|\\?(?:frac|sqrt|pi)|\\?[a-zA-Z]+|\}\{|\S")
_SYMBOLS = {"{": "(", "}": ")", "}{": ",", "^": "**", "π": "pi"}
_OPERATIONS: dict[Any, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    "frac": operator.truediv,
    "sqrt": math.sqrt,
}
_WORD = re.compile(r"(?<![\\a-zA-Z])(?!sqrt)[^\W\d_]{3,}|[\u3040-\u9fff]")
#: A sum that is left undone, as where the task is to reach a number and not to name it.
_SUM = re.compile(r"[\d)]\s*[-+*]\s*[\d(]|\d\s*/.*/|=")


def _spelled(answer: str) -> str:
    for pattern, replacement in _SPELLING:
        answer = pattern.sub(replacement, answer)
    return answer.strip()


@lru_cache(maxsize=4096)
def is_words(gold: str) -> bool:
    """Whether an answer is a name or a phrase, as against a number or a formula."""
    return bool(_WORD.search(_spelled(gold)))


def same_words(given: str, gold: str) -> bool | None:
    """True if the gold words are in the answer, False if none of them is, and else unknown."""
    said, wanted = (re.findall(r"[\u3040-\u9fff]|\w+", text.casefold()) for text in (given, gold))
    wanted = [word for word in wanted if word not in ("a", "an", "the")] or wanted
    if f" {' '.join(wanted)} " in f" {' '.join(w for w in said if w in wanted or len(w) > 3)} ":
        return True
    return None if set(said) & set(wanted) else False


def same_maths(given: str, gold: str) -> bool | None:
    """Compares numbers, formulas, and lists of them. None where that does not settle it."""
    if max(len(given), len(gold)) > LONGEST:
        return None
    said, wanted = _spelled(given), _spelled(gold)
    if said.replace(" ", "") == wanted.replace(" ", ""):
        return True
    if re.fullmatch(NUMBER, wanted):
        if _WORD.search(said) and "\\" not in said:  # a sentence
            verdicts = {_same_value(each, wanted) for each in re.findall(NUMBER, said)}
            return verdicts.pop() if len(verdicts) == 1 else None
        if _SUM.search(said) and "frac" not in given:
            return None
    if "," in said + wanted:  # Order and brackets may or may not matter.
        ours, theirs = (text.strip("()[]\\{}").split(",") for text in (said, wanted))
        absent = (all(_same_value(a, b) is False for a in ours) for b in theirs)
        return False if any(absent) else None
    same = _same_value(said, wanted)
    if same is False and "%" in given + gold:
        shares = (_same_value(f"({said})*{scale}", wanted) for scale in (100, 0.01))
        return False if all(share is False for share in shares) else None
    return same


def _same_value(first: str, second: str) -> bool | None:
    a, b = _value(first), _value(second)
    if a is None or b is None:
        return None
    if first.isdecimal() and second.isdecimal():  # Floats lose the last digits of long ones.
        return int(first) == int(second)
    if math.isclose(a, b, rel_tol=1e-12):
        return True
    return None if "." in first + second and math.isclose(a, b, rel_tol=ROUNDING) else False


@lru_cache(maxsize=4096)
def _value(formula: str) -> float | None:
    """What a formula comes to, with a fixed arbitrary number for each letter."""
    source, after_value = [], False
    for token in _TOKEN.findall(formula):
        token = _SYMBOLS.get(token, token.removeprefix("\\"))
        if after_value and (token[:1].isalpha() or token == "("):
            source.append("*")
        source.append(token.lstrip("0") or "0" if token.isdecimal() else token)
        after_value = token == ")" or (token[-1:].isalnum() and token not in _OPERATIONS)
    text = " ".join(source)
    if not re.fullmatch(r"[a-zA-Z0-9 .,()*/+-]+", text):
        return None
    try:
        return _worked_out(ast.parse(text, mode="eval").body)
    except (SyntaxError, ArithmeticError, ValueError, TypeError, KeyError, MemoryError):
        return None


def _worked_out(node: ast.expr) -> float:
    match node:
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.Name(name):
            return math.pi if name == "pi" else math.log(ord(name)) / math.e
        case ast.UnaryOp(sign, operand):
            return _OPERATIONS[type(sign)](_worked_out(operand))
        case ast.BinOp(left, sign, right):
            return _OPERATIONS[type(sign)](_worked_out(left), _worked_out(right))
        case ast.Call(ast.Name(name), arguments):
            return _OPERATIONS[name](*map(_worked_out, arguments))
    raise ValueError("not arithmetic")
