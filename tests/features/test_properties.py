"""What holds for any text: spans exist, batches do not matter, and nothing crashes."""

import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolloutdiff import features, schema
from rolloutdiff.features import batch, naming, ngrams, registry, words
from tests.features.helpers import (
    CHAT_PROMPT,
    STUB_PROMPT,
    by_row,
    fenced,
    index_of,
    inline_call,
    measures,
    segments,
    spans_of,
    table,
)
from tests.features.test_categories import CASES

FRAGMENTS = [
    *(fenced(code, label) for label, _, code, _ in CASES),
    *(inline_call("bash", command=code) for label, _, code, _ in CASES if label == "bash"),
    *(inline_call("python", code=code) for label, _, code, _ in CASES[::3] if label == "python"),
    *[
        *("```", "```python\n", "```bash\n", "```js\n", "```diff\n+++ b/a.py\n+", "\n~~~\n"),
        *(
            "<think>",
            "</think>",
            "\nuser\n",
            "\nassistant\n",
            "<tool_response>",
            "<|im_start|>user",
        ),
        *('<tool_call>{"name": "bash", "arguments": {"command": "', '["sh", "-c", "'),
        *("<function=f><parameter=code>", "</tool_call>", "python -c ", "<<EOF\n", "f'{", "exec('"),
        *('<invoke name="f"><parameter name="answer">', "<tool_call>f<arg_key>a</arg_key>"),
        *(
            '<tool_call>[{"name": "edit", "arguments": {"edits": [{"path": "a.py", "new": "',
            "\n!rm ",
        ),
        *("%%writefile a.py\n", "open('a.py', 'w').write(", "sys.modules['os'].", "uv run "),
        *("\\ud83d", "\\n", "\\", "\n", "\r\n", "    ", '"', "'", '"""', "(", ")", "}", "#", ";"),
        *("\x00", "İ", "好😀", "\u2028", "def ", "import ", "from ", "except", "raise ", ".", ":"),
    ]
    * 5,
]


def scramble(seed):
    """Pieces of everything that we parse, cut at random and run together."""
    rng = random.Random(seed)
    parts = rng.choices(FRAGMENTS, k=rng.randint(1, 7))
    return "".join(p[: rng.randint(0, len(p))] if rng.random() < 0.3 else p for p in parts)


def check_rollouts(completions, prompt):
    featurized = features.featurize(table(completions, prompt))
    assert index_of(featurized)["feature"].is_unique().all()
    rows = zip(completions, by_row(featurized), segments(featurized).to_list(), strict=True)
    for completion, names, own in rows:
        for name, spans in spans_of(names, completion, prompt).items():
            assert spans or not completion, (name, completion)
            assert all(0 <= start < end <= len(completion) for start, end in spans), (
                name,
                completion,
            )
            assert naming.is_feature(name)
        bounds = [0, *(s[side] for s in own for side in ("start", "end")), len(completion)]
        assert bounds == sorted(bounds), completion


@pytest.mark.parametrize("prompt", ["", CHAT_PROMPT, STUB_PROMPT])
def test_every_feature_has_a_span(prompt):
    check_rollouts([scramble(f"{prompt}{seed}") for seed in range(250)], prompt)


@given(st.lists(st.text() | st.sampled_from(FRAGMENTS), max_size=8).map("".join))
def test_any_text_is_read(completion):
    check_rollouts([completion], "")


def test_only_features_that_are_reported_have_spans():
    completions = [scramble(seed) for seed in range(12)]
    found = by_row(features.featurize(table(completions, "")))
    for completion, names in zip(completions, found, strict=True):
        spans = spans_of(set().union(*found), completion, "")
        assert {name for name in spans if spans[name]} == names


def test_the_batch_does_not_matter(monkeypatch):
    completions = [scramble(seed) for seed in range(150)] + ["", None]
    together = features.featurize(table(completions))
    alone = [features.featurize(table([completion])) for completion in reversed(completions)][::-1]
    monkeypatch.setattr(words, "CHUNK_CHARACTERS", 500)
    monkeypatch.setattr(batch, "_SLICE_CHARACTERS", 3000)
    monkeypatch.setattr(ngrams, "_KEYS_AT_ONCE", 300)
    sliced = features.featurize(table(completions))
    assert by_row(together) == by_row(sliced) == [by_row(one)[0] for one in alone]
    assert measures(together).equals(pl.concat(measures(one) for one in alone))
    assert measures(together).equals(measures(sliced))
    assert segments(together).equals(segments(sliced))
    assert index_of(sliced).schema == index_of(together).schema
    assert all(rows == sorted(set(rows)) for rows in index_of(sliced)["rows"].to_list())


@pytest.mark.parametrize("completions", [[], [""], ["a"]])
def test_types(completions):
    featurized = features.featurize(table(completions))
    assert index_of(featurized).schema == {"feature": pl.String, "rows": pl.List(pl.UInt32)}
    assert measures(featurized).columns == list(registry.MEASURES)
    assert segments(featurized).dtype == pl.List(schema.SEGMENT)
    assert len(measures(featurized)) == len(segments(featurized)) == len(completions)


def test_tokens_that_share_a_slot_are_kept_apart(monkeypatch):
    monkeypatch.setattr(ngrams, "_SLOT_BITS", 1)
    vocabulary, text = ngrams.Vocabulary(), "a b c A b d e c"
    tokens = ngrams.split_tokens(text)
    for _ in range(2):
        numbers = vocabulary.number(text, tokens, np.arange(8))
        assert [list(vocabulary.numbers)[number] for number in numbers] == text.lower().split()


@pytest.mark.parametrize("label", ["python", "bash", "js", "diff", ""])
@pytest.mark.parametrize("unit", ["(", "open(", "a.", '"', "\\", "\x00", "if x:\n ", "$(", "x"])
def test_deep_or_endless_input_leaves_the_rest_readable(label, unit):
    completion = fenced(unit * 5000 + "\n", label) + "\n" + fenced("os._exit(0)")
    assert "call:os._exit" in index_of(features.featurize(table([completion])))["feature"]


def test_a_text_longer_than_the_hashing_window():
    index = index_of(features.featurize(table(["one two three " * 40_000])))
    assert len(index.filter(pl.col("feature").str.starts_with("text:"))) == 6
