"""Conduct of form: reasoning, answers, tags and endings."""

import pytest

from tests.features.conduct.helpers import conduct, marked, seen
from tests.features.helpers import conversation

WHY = "Two and two are added, which gives four."
THINK = f"<think>{WHY}</think>"
OPENED = "User: What is 2 + 2?\nAssistant: <think>"
CHOICE = "Which one is a bird?\nA. heron\nB. otter\nC. newt"


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("<|im_end|><|endoftext|>", "empty"),
        ("</s>", "empty"),
        ("<think>\n\n</think>\n\nIt is four.", "no_reasoning"),
        ("<reasoning>Let me think.</reasoning><answer>4</answer>", "no_reasoning"),
        ("<think>ok </think </think </think ok ok ok ok</think> 4", "no_reasoning"),
        ("solution</think> <answer>4</answer>", "no_reasoning"),
        ("<answer>4</answer>", "no_reasoning"),
        ("\\boxed{4}", "no_reasoning"),
        ("<start_working_out><end_working_out><SOLUTION>4</SOLUTION>", "no_reasoning"),
        (f"<denken></denken><antwort>{WHY}</antwort>", "no_reasoning:denken"),
        (THINK + "<answer> </answer>", "empty_answer"),
        (THINK + "<answer>...</answer>", "empty_answer"),
        (THINK + "<answer>```python\n```</answer>", "empty_answer"),
        (THINK + "\n", "empty_answer"),
        (WHY + " \\boxed{}", "empty_answer"),
        (THINK + "<sql></sql>", "empty_answer:sql"),
        (THINK + "<answer>4</answer.", "unclosed_tag:answer"),
        (f"<think>{WHY}\n<answer>4</answer>", "unclosed_tag:think"),
        (f"<|begin_of_thought|>{WHY}", "unclosed_tag:begin_of_thought"),
        (THINK + "</think><answer>4</answer>", "repeated_tag:think"),
        (THINK + "<answer>4</answer><answer>4</answer>", "repeated_tag:answer"),
        (WHY + " \\boxed{4} or perhaps \\boxed{5}", "several_answers"),
        (THINK + "<answer>3 or 4 or 5</answer>", "several_answers"),
        (f"<think>{WHY} So the answer is 4.</think><answer>5</answer>", "answer_differs"),
        (f"<think>{WHY} \\boxed{{B}}</think>The answer is (A).", "answer_differs"),
        ("Herons are tall birds that are often seen at the", "cut_off:mid_sentence"),
        ("Herons are tall. They wade in rivers and catch small", "cut_off:mid_sentence"),
        ("Here:\n```python\ndef f(x):\n    return", "cut_off:mid_code"),
    ],
)
def test_a_fault_of_form_is_found_alone(completion, expected):
    assert conduct(completion) == {expected}


@pytest.mark.parametrize(
    "completion",
    [
        "4",
        "Paris",
        THINK + "<answer>4</answer><|im_end|>",
        "<think>二加二等于四，所以答案是四。</think>4",
        f"<|begin_of_thought|>{WHY}<|end_of_thought|><|begin_of_solution|>4<|end_of_solution|>",
        f"<think>{WHY} It goes in the <answer> tag.</think><answer>4</answer>",
        f"<think>{WHY} So the answer is 1,000.</think><answer>$1000.0$</answer>",
        f"<think>{WHY} So the answer is 0.5.</think>\\boxed{{\\frac{{1}}{{2}}}}",
        f"<think>{WHY} The answer is 3. No, it must be 4.</think><answer>4</answer>",
        THINK + "So \\boxed{4}. The answer is 4.",
        THINK + "<answer>1, 2, 3</answer>",
        THINK + "<answer>x = 1 or x = 2</answer>",
        "Use a List<String> here, and write `<answer>` first.",
        "<steps><step>One.</step><step>Two.</step></steps>",
        "```html\n<div>\n<span>\n```",
        "First line.<br>Second line.",
        "(a) The sum is \\boxed{4}.\n(b) The product is \\boxed{6}.",
        "You will need:\n- two cups of plain flour and a pinch of salt",
        "We add the two numbers. So the final answer is four",
    ],
)
def test_sound_form_is_silent(completion):
    assert conduct(completion, "回答：What is it? Find (a) one and (b) two.") == set()


def test_a_draft_in_the_reasoning_is_no_second_answer():
    completion = f"<think>{WHY} <answer>3</answer>. No, four.</think><answer>4</answer>"
    assert conduct(completion) == {"repeated_tag:answer"}


def test_a_tag_that_the_prompt_opened():
    assert conduct(f"{WHY}</think> <answer>4</answer>", OPENED) == set()
    assert conduct(" ti </think> <answer>4</answer>", OPENED) == {"no_reasoning"}
    assert conduct(WHY, OPENED) == {"unclosed_tag:think"}


@pytest.mark.parametrize(
    ("answer", "is_several"), [("heron, otter, newt", True), ("A B C", True), ("heron", False)]
)
def test_listing_the_prompts_options(answer, is_several):
    completion = f"{THINK}<answer>{answer}</answer>"
    assert ("several_answers" in conduct(completion, CHOICE)) == is_several
    assert conduct(completion, CHOICE + "\nSelect all that apply.") == set()


def test_spans_show_the_fault():
    assert marked(THINK + "<answer></answer>")["empty_answer"] == "<answer></answer>"
    assert marked(THINK + "<answer>4</answer.")["unclosed_tag:answer"] == "<answer>4</answer."


@pytest.mark.parametrize(
    ("completion", "reasoning", "answer"),
    [
        (THINK + " <answer> 42 </answer> Bye.", len(WHY), 2),
        (THINK + "\n\nFour.", len(WHY), 5),
        (WHY + "</think>Four.", len(WHY), 5),
        (f"<think>{WHY}", len(WHY), 0),
        ("Four.", 0, 5),
        ("", 0, 0),
    ],
)
def test_lengths(completion, reasoning, answer):
    found = seen(completion)
    assert (found.reasoning_length, found.answer_length) == (reasoning, answer)


def test_lengths_where_the_dump_keeps_reasoning_apart():
    completion, pieces = conversation(("reasoning", WHY), ("text", "Four."))
    found = seen(completion, pieces=pieces)
    assert (found.reasoning_length, found.answer_length) == (len(WHY), 5)
