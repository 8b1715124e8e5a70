import polars as pl
import pytest

from rolloutdiff.analysis.compare.overlap import normalised
from rolloutdiff.chat import read_question
from tests.compare.helpers import compare, feature_names, metric, side

TEMPLATES = [
    "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n"
    "<|im_start|>assistant\n",
    "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\nBe brief.<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "system\nBe brief.\nuser\n{}\nassistant\n",
    "[system]\nBe brief.\n[user]\n{}",
    "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\n{} [/INST]",
    "<｜begin▁of▁sentence｜>Be brief.<｜User｜>{}<｜Assistant｜><think>\n",
    "System: Be brief.\r\n\r\nHuman: {}\r\n\r\nAssistant:",
]


def wrapped(frame, template):
    return frame.with_columns(prompt=pl.Series([template.format(p) for p in frame["prompt"]]))


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_question_is_found_in_any_template(template):
    assert read_question(template.format("What is  2+3?")) == ("What is 2+3?", "Be brief.")


def test_loose_words_keep_what_changes_a_question():
    assert normalised("What is 2+3?") == normalised("what is 2 + 3")
    forms = {normalised(f"What is {sum}?") for sum in ("2+3", "2-3", "2.3", "23", "x-y", "x y")}
    assert len(forms) == 6


def test_messages_pair_with_templated_text():
    a = side(30, 1)
    messages = [
        [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
        for prompt in a["prompt"]
    ]
    found = compare(a.with_columns(prompt=pl.Series(messages)), wrapped(side(30, 2), TEMPLATES[0]))
    assert (found.pairing, found.shared_prompts) == ("full", 30)
    assert "chat templates" in found.pairing_note
    assert "system prompt" not in found.pairing_note


def test_another_system_prompt_is_said_and_puts_events_in_doubt():
    found = compare(side(30, 1), wrapped(side(30, 2, habit=1), TEMPLATES[2]))
    assert "system prompt differs for 30" in found.pairing_note
    assert "text:sorry" in feature_names(found.events)
    assert {event.prompt_mix.verdict for event in found.events} == {"confounded"}


def test_tasks_in_the_system_prompt_do_not_pair_on_a_stock_opening():
    template = "system\n{}\nuser\nBegin.\nassistant\n"
    found = compare(wrapped(side(8, 1), template), wrapped(side(range(8, 16), 2), template))
    assert found.shared_prompts == 0


def test_an_id_alone_pairs_nothing_across_dumps():
    ids = {"problem_id": range(30)}
    found = compare(side(30, 1, **ids), side(range(30, 60), 2, **ids))
    assert (found.pairing, found.only_a, found.only_b) == ("none", 30, 30)
    assert "id alone" in found.pairing_note


def test_text_pairs_whatever_the_ids_are():
    a = side(30, 1, problem_id=range(30), ok=[n < 10 for n in range(30)])
    b = side(30, 2, problem_id=range(30, 0, -1), ok=[n < 10 for n in range(30)])
    found = compare(a, b)
    assert found.pairing == "full"
    assert metric(found, "ok").won == metric(found, "ok").lost == 0


def test_within_one_dump_an_id_pairs_prompts_whose_text_varies():
    trials = [
        wrapped(side(20, n, task_id=range(20), trial=[n] * 20), f"Hello {n}! {{}}") for n in (0, 1)
    ]
    found = compare(pl.concat(trials), by="trial")
    assert found.shared_prompts == 20
    assert "20 are paired by the dump's own id" in found.pairing_note


def test_one_text_for_all_problems_pairs_only_with_the_id():
    def pictures(seed, ids):
        return side(30, seed, problem_id=ids).with_columns(prompt=pl.lit("Describe the picture."))

    assert compare(pictures(1, range(30)), pictures(2, range(30))).shared_prompts == 30
    assert compare(pictures(1, range(30)), pictures(2, range(30, 60))).shared_prompts == 0


def test_partial_overlap_measures_metrics_on_the_shared_prompts():
    a = side(60, 1, ok=[n >= 30 and n % 2 == 0 for n in range(60)])
    b = side(range(30, 90), 2, ok=[n >= 60 or n % 2 == 0 for n in range(30, 90)])
    found = compare(a, b)
    assert (found.pairing, found.shared_prompts, found.only_a) == ("partial", 30, 30)
    ok = metric(found, "ok")
    assert (ok.a, ok.b, ok.prompts_a) == (0.5, 0.5, 30)
    assert "shared prompts alone" in found.notes[0]
