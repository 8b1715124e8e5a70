"""What a rollout's text looks like, as numbers."""

import pytest

from rolloutdiff import features
from rolloutdiff.features import registry
from tests.features.helpers import conversation, fenced, measures, measures_of, table


@pytest.mark.parametrize(
    ("completion", "measure", "expected"),
    [
        ("ABC def 12 !", "capital_share", 0.5),
        ("ДА нет да", "capital_share", 2 / 7),
        ("12 + 3", "capital_share", None),
        ("ab 12\n", "digit_share", 0.5),
        ("a, b 🎉", "symbol_share", 0.5),
        ("né 你好", "non_ascii_share", 0.75),
        (" \n", "symbol_share", None),
        ("# Plan\n- **one**\n2. two\n| a | b |\nplain - text", "markup", 5),
        ("2 ** 3 ** 4 is -5", "markup", 0),
        (fenced("# a comment\nx = 1"), "markup", 0),
        ("Great, great, GREAT day... !!!!!!!! , , , ,", "top_word_count", 3),
        ("好的好的好", "top_word_count", 3),
        ("", "top_word_count", 0),
        ("The red, fox ran", "prompt_overlap", 2 / 3),
        ("fox red the", "prompt_overlap", 0),
        ("fox", "prompt_overlap", None),
    ],
)
def test_a_measure(completion, measure, expected):
    assert measures_of(completion, "Where is the red fox?")[measure] == pytest.approx(expected)


def test_only_the_policys_text_is_measured():
    completion, pieces = conversation(
        ("text", "one moment"), ("tool_result", "# ERROR 500 500 500 é"), ("text", "all done")
    )
    found = measures_of(completion, pieces=pieces)
    assert {name: found[name] for name in registry.FORM_MEASURES} == dict.fromkeys(
        registry.FORM_MEASURES, 0
    ) | {"top_word_count": 1}


def test_each_rollout_is_held_against_its_own_prompt():
    rows = table(["red fox"] * 4)
    rows = rows.with_columns(rows["prompt"].scatter([0, 2, 3], ["a red fox", "", "red fox"]))
    assert measures(features.featurize(rows))["prompt_overlap"].to_list() == [1, 0, None, 1]


def test_a_very_long_text_is_counted_whole():
    found = measures_of("Red fox\n" * 300_000, "a red fox")
    assert found["top_word_count"] == 300_000
    assert found["capital_share"] == pytest.approx(1 / 6)
    assert found["prompt_overlap"] == pytest.approx(0.5, abs=1e-4)


def test_every_measure_has_words_for_a_rise_and_a_fall():
    assert registry.MEASURES.keys() <= registry.MEASURE_TITLES.keys()
