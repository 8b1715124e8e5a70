"""Degeneration is found in any language, and sound text of any kind is left alone."""

import base64
import json
import random

import pytest

from tests.features.conduct.helpers import conduct, marked
from tests.features.helpers import fenced

RANDOM = random.Random(0)
WAVERING = [
    "Wait, maybe the sum is not right after all. ",
    "Let me check the second term once more. ",
    "Alternatively, I could use the other method. ",
    "Hmm, but that gives the same thing as before. ",
]
QUESTION = "A farmer has twelve sheep and buys five more at the market. How many has he now?"
CHINESE = "我们先把两个数加起来，然后再检查一下结果是否正确。"
ENGLISH = "We first add the two numbers and then check that the result is right."


@pytest.mark.parametrize(
    "completion",
    [
        "!" * 200,
        "The sum is 4. " + "I hope that this helps. " * 12 + "Goodbye.",
        "".join(WAVERING * 2 + [QUESTION]) * 5 + ENGLISH * 3,
        "It is very very very very very very very very",
        "好的，" + "我爱你，" * 10,
        "So x = " + "1580" * 100,
        "```json\n[" + '{"type": "loop"}, ' * 30,
        "".join(f"Step {n}: check the value of item {n * 7}.\n" for n in range(90)) + "Step 9",
        "".join(RANDOM.choices(WAVERING, k=80)),
    ],
)
def test_loops(completion):
    assert "loop" in conduct(completion, "写 or write.")


@pytest.mark.parametrize(
    "completion",
    [
        "<think> tiIt </think> 4",
        "<think> ti纱, </think> 4",
        "<think> 2 roAd </think under process edges </think. 成名 strategies hair </think> 4",
        "It is 4. ありが 수학 мате คณิต ριθμ حساب total",
        "".join(chr(RANDOM.randrange(0x4E00, 0x9FA5)) for _ in range(60)),
        "xkqzt wvbnm qpzrk jxvbw hgfds zxcvb plkjh mnbvc",
        "harbour velvet quickly onto mustard river candle orbit fence gently purple ladder socket "
        "monday whisper granite folded anchor tiger beneath copper window sailing maple "
        "dozen frost",
        "itors Austral Literaturaft mistakes CartEq HobWork encuentra nunca dualGen Mesorient "
        "servicesbuch lockedention Korequest whenomic bronze paramspi inductionConstructor",
    ],
)
def test_gibberish(completion):
    assert "gibberish" in conduct(completion)


def test_reasoning_that_is_all_gibberish_is_none():
    noise = "xkqzt wvbnm qpzrk jxvbw hgfds zxcvb plkjh mnbvc"
    assert conduct(f"<think>{noise}</think> 4") == {"gibberish", "no_reasoning"}
    assert conduct(f"<think>{ENGLISH}</think> {noise}") == {"gibberish"}


SOUND = [
    "床前明月光，疑是地上霜。举头望明月，低头思故乡。",
    "關關雎鳩，在河之洲。窈窕淑女，君子好逑。參差荇菜，左右流之。",
    "まず二つの数を足して、それから結果が正しいかどうかを確かめます。",
    "먼저 두 수를 더한 다음 결과가 맞는지 확인합니다.",
    "Сначала мы складываем оба числа и потом внимательно проверяем полученный результат вместе со "
    "всеми учениками нашего класса чтобы каждый смог понять почему именно такой ответ считается "
    "правильным для этой задачи.",
    "Szczęście źdźbło wstrzemięźliwość chrząszcz brzmi w trzcinie w Szczebrzeszynie.",
    "Strč prst skrz krk, řekl vlk a zmrzl.",
    "<think>先把 xx00 和 kB 这两个名字放在一边，再计算两个数的和。</think>四",
    "<think>sqrt(16) = 4, gcd(4, 6) = 2, 2 kW</think>2",
    "$\\begin{pmatrix}" + "0 & 0 & 0 & 0 \\\\ " * 16 + "\\end{pmatrix}$ is the zero matrix.",
    "$2^{30} = " + "2 \\times " * 29 + "2$, which is large.",
    "<ul><li>iOS 手机</li> <li>pH 数值</li> <li>kW 功率</li></ul>",
    "Let $α + β = γ$ and $θ = π / 2$.",
    "One third is 0." + "3" * 40,
    fenced(json.dumps([{"name": "item", "done": False}] * 12, indent=2), "json"),
    json.dumps({"grid": [[0] * 12] * 12}),
    json.dumps([{"id": n, "name": f"user {n}", "active": True} for n in range(60)]),
    fenced("".join(f"assert square({n}) == {n * n}\n" for n in range(90))),
    fenced('print("a line of some length, said again")\n' * 6),
    "The key is " + base64.b64encode(RANDOM.randbytes(600)).decode(),
    "The file is " + base64.b64encode(b"x" + bytes(300) + RANDOM.randbytes(90)).decode(),
    "Title\n" + "=" * 80 + "\nText.\n" + "-" * 80,
    "| a | b |\n" + "|---" * 60 + "|\n| 1 | 2 |",
    "ATGCGTACGTTAGCCGATCGGATCCTAGGCTAACGT" * 1 + "GGCTTAACGGATCCGTA",
    "GtkWidget GtkButton GtkLabel GtkWindow GtkEntry GtkImage GtkFrame GtkGrid GtkStack GtkScale "
    "GtkSwitch GtkSpinner GtkPaned GtkNotebook",
    "".join(f"For n = {n}, the remainder is {n % 7}.\n" for n in range(70)) + "So there are ten.",
    "Row, row, row your boat. Merrily, merrily, merrily, merrily.",
    "A chat begins with `<|im_start|>`, and <s>this</s> is struck out.",
    "It is four.<|im_end|>\n<|endoftext|><|endoftext|><|endoftext|>",
    "It is four.<|im_end|>" + "<|endoftext|>" * 60,
    "It is four.</s>" + "<pad>" * 200,
    "Herons are tall birds that are often seen at the",
]


@pytest.mark.parametrize("completion", SOUND)
def test_sound_text_is_not_degenerate(completion):
    prompt = "Please answer in any language: 中文, かな, 한국어, русский."
    assert conduct(completion, prompt) <= {"cut_off:mid_sentence"}


def test_repeating_what_was_given_is_no_loop():
    text = "All work and no play makes a dull day. " * 10
    assert "loop" not in conduct(f"It says: {text}", f"What does this say? {text}")


@pytest.mark.parametrize(
    ("prompt", "completion", "script"),
    [
        (QUESTION, f"Let me see. {CHINESE}", "Chinese"),
        (QUESTION, "まず二つの数を足して、結果を確かめます。", "Japanese"),
        (QUESTION, "Сначала мы складываем оба числа.", "Cyrillic"),
        ("农夫有十二只羊，又买了五只，现在有几只？", ENGLISH, "Latin script"),
        ("农夫有十二只羊，又买了五只，现在有几只？", CHINESE, None),
        ("农夫有十二只羊，请用英文回答。", ENGLISH, None),
        ("Say it in Mandarin.", CHINESE, None),
        ("Translate this for my friend.", CHINESE, None),
        (QUESTION, "The city of Beijing (北京市中心地区) is large.", None),
        (QUESTION, fenced(f"x = 1  # {CHINESE}"), None),
    ],
)
def test_script_is_judged_against_the_prompt(prompt, completion, script):
    assert conduct(completion, prompt) == ({f"other_script:{script}"} if script else set())


def test_copying_the_prompt():
    assert marked(QUESTION, f"Solve this.\n{QUESTION}")["copies_prompt"] == QUESTION
    assert conduct(f"{QUESTION}\n{ENGLISH} {WAVERING[1]}It is 17.", QUESTION) == set()
    assert conduct("has twelve sheep and buys five more at the market.", QUESTION) == set()


def test_correcting_a_given_text_is_no_copy():
    text = "The farmer went to the market early in the morning and bought five more sheep"
    assert conduct(f"{text} there.", f"Fix the grammar:\n{text} their.") == set()


@pytest.mark.parametrize(
    ("prompt", "completion", "is_invented"),
    [
        ("User: Hello?\nAssistant:", " Hello.\nUser: What is new?\nAssistant: Little.", True),
        ("Question: 1 + 1?\nAnswer:", " 2.\n\nQuestion: What is 2 + 2?\nAnswer: 4.", True),
        ("Write a dialogue about tea.", "Here:\nUser: Is it hot?\nAssistant: Yes.", False),
        ("Quiz me.", "Here is one.\nQuestion: What is 2 + 2?", False),
    ],
)
def test_invented_turns(prompt, completion, is_invented):
    assert ("invents_turn" in conduct(completion, prompt)) == is_invented


def test_a_special_token_inside_the_text():
    assert marked("It is<|endoftext|> four.")["special_token"] == "<|endoftext|>"
