"""Chat templates: the turns of prompts and completions, and what a prompt asks."""

import pytest

from rolloutdiff.chat import prompt_turns, read_question, split_reply, split_turns
from rolloutdiff.features.rollout import read_rollout
from rolloutdiff.readers.rendering import render_completion

ASKED = "Reason inside <think></think> tags. What is 2+3?"
TEMPLATES = [
    "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n"
    "<|im_start|>assistant\n",
    "<|begin_of_text|><|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\nBe brief."
    "<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n{}<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "<｜begin▁of▁sentence｜>Be brief.<｜User｜>{}<｜Assistant｜>",
    "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\n{} [/INST] ",
    "system\nBe brief.\nuser\n{}\nassistant\n",
    "System: Be brief.\nUser: {}\nAssistant: ",
    "[system]\nBe brief.\n\n[user]\n{}\n\n[assistant]\n",
]


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_prompt_keeps_what_was_written_under_any_template(template):
    prompt = template.format(ASKED)
    assert prompt_turns(prompt) == [("system", "Be brief."), ("user", ASKED)]
    assert prompt_turns(prompt + "<think>\n", prefilled=True)[-1] == ("assistant", "<think>")
    for prefill in ("", "<think>\n", "<think>\n\n</think>\n\n"):
        assert read_question(prompt + prefill) == (ASKED, "Be brief.")
    assert split_reply(prompt + "It is 5.") == (prompt, "It is 5.")


def test_role_words_inside_a_templates_turn_are_its_text():
    asked = "Continue:\nUser: hi\nAssistant: hello"
    assert prompt_turns(TEMPLATES[0].format(asked))[1:] == [("user", asked)]


def test_only_a_tools_turn_makes_short_headers_turns():
    text = "a()<|observation|>\n4<|assistant|>\nIt is 4."
    kinds = [turn.kind for turn in split_turns(text, False)]
    assert kinds == ["assistant", "tool_result", "assistant"]
    assert len(split_turns("It is 4.<|user|>\nThanks", False)) == 1


@pytest.mark.parametrize("stop", ["<|im_end|>", "<|eot_id|>\n", "</s>", "<eos><pad><pad>"])
def test_a_kept_stop_token_is_no_reply(stop):
    def read(ending):
        messages = [
            {"role": "assistant", "content": f'CALL open(name="a.txt")\n{ending}'},
            {"role": "tool", "content": "16 lines"},
            {"role": "assistant", "content": f"It has 16 lines.{ending}"},
        ]
        text, pieces = render_completion(messages)
        keys = ("turn", "kind", "by_policy", "start", "end", "name", "key")
        document = read_rollout("q", text, [dict(zip(keys, p, strict=True)) for p in pieces])
        return document.forged, document.turns, document.length

    assert read(stop) == read("")
    assert read(stop)[:2] == ([], 2)
