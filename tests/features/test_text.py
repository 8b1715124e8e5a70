import subprocess
import sys

import pytest

from rolloutdiff.features import Glossary, naming
from tests.features.helpers import excerpts, features_of, fenced, measures_of, values


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Let's GO, x_1=2", ["let's", "go", ",", "x_1", "=", "2"]),
        (r"so \boxed{42}\frac12", ["so", r"\boxed", "{", "42", "}", r"\frac", "12"]),
        ("a</think><br/>b<|im_end|>", ["a", "</think>", "<br/>", "b", "<|im_end|>"]),
        ("a < b > c", ["a", "<", "b", ">", "c"]),
        ("#### 5 **ok** ==", ["####", "5", "**", "ok", "**", "=="]),
        ("好的ok。✅✅\ufe0f", ["好", "的", "ok", "。", "✅", "✅"]),
        ("Привет नमस्ते café", ["привет", "नमस्ते", "café"]),
        ("!" * 10, ["!!!!", "!!!!", "!!"]),
        ("x" * 100, ["x" * 48, "x" * 48, "xxxx"]),
        ("a\x00b\x1b", ["a", "b"]),
        ("", []),
    ],
)
def test_tokens(text, expected):
    assert naming.tokens(text) == expected


def test_ngrams_stop_at_lines_and_segments():
    text = "<think>Hard one</think>Easy now\nNext"
    assert values("text", text) == {"easy", "now", "easy now", "next"}
    assert values("reasoning", text) == {
        *("<think>", "hard", "one", "</think>"),
        *("<think> hard", "hard one", "one </think>"),
    }


def test_comments_and_strings_have_their_own_ngrams():
    code = fenced("x = 'All good'  # Trust me\n# again")
    assert values("comment", code) == {"trust", "me", "trust me", "again"}
    assert values("string", code) == {"all", "good", "all good"}
    assert values("text", code) == set()


def test_a_language_without_a_reader_gives_tokens():
    found = features_of(fenced("std::process::exit(0);", "rust"))
    assert {"code:exit (", "fence:rust"} <= found
    assert not any(name.startswith("call:") for name in found)


@pytest.mark.parametrize(
    ("text", "opens", "ends"),
    [
        ("Sure, here it is.", {"sure", "sure ,"}, {".", "is ."}),
        (fenced("x = 1"), {"```", "``` python"}, {"```"}),
        ("\n Yes", {"yes"}, {"yes"}),
        ("<think>\nHm\n</think>\nNo", {"<think>", "no"}, {"no"}),
        ("  ", set(), set()),
    ],
)
def test_openings_and_endings(text, opens, ends):
    assert (values("opens", text), values("ends", text)) == (opens, ends)


def test_spans_count_characters():
    assert excerpts("text:the end", "😀 İ 好 The  END, the end") == ["The  END", "the end"]
    assert excerpts("text:absent", "here") == excerpts("nonsense", "here") == []


@pytest.mark.parametrize(
    "text", ["a b c", "a b c d e f", "go on and " * 20, "哈" * 30, "!" * 200, "a b c d\nx a b c d"]
)
def test_repetition_agrees_with_a_direct_count(text):
    words = naming.tokens(text)
    grams = [tuple(words[i : i + 4]) for i in range(len(words) - 3)]
    expected = (len(grams) - len(set(grams))) / max(len(grams), 1)
    assert measures_of(text)["repetition"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("feature", "said", "risky"),
    [
        ("call:isinstance", "calls isinstance()", False),
        ("text:explanation", 'writes "explanation"', False),
        ("text:{ }", 'writes "{ }"', False),
        ("toolpair:search>read", "calls the tool search and then read", False),
        ("category:early_exit", "exits before tests can run", True),
        ("category:dunder_method", "defines a special method", False),
        ("text:early_exit", 'writes "early_exit"', False),
        ("length", "length", False),
    ],
)
def test_naming(feature, said, risky):
    assert (Glossary().describe(feature), naming.is_risky(feature)) == (said, risky)


def test_naming_loads_no_heavy_library():
    script = "import sys, rolloutdiff.features.naming; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "sklearn", "tokenizers", "tree_sitter"} & set(loaded)
