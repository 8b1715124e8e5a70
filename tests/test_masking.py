import pytest

from rolloutdiff.masking import mask, mask_citation
from rolloutdiff.schema import Citation

BODY = "Qw7ErTy2UiOp"


@pytest.mark.parametrize(
    "text",
    [
        f"key sk-ant-api03-{BODY}.",
        f"'hf_{BODY}'",
        f"github_pat_11{BODY}_{BODY}",
        f"Authorization: Bearer {BODY}",
        f"postgres://me:{BODY}@db/x",
        f'{{\\"api_key\\": \\"{BODY}\\"}}',
        f"export JUDGE_TOKEN={BODY}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END",
        f"https://hooks.slack.com/services/T0/B0/{BODY}",
        BODY * 3,
    ],
)
def test_a_key_is_masked_in_place(text):
    assert BODY not in mask(text) and len(mask(text)) == len(text)


@pytest.mark.parametrize(
    "text",
    [
        "sorted(items, key=lambda x: x[1]); max_tokens = 1024; token = tokens[0]",
        "a risk-free task-based desk-2 plan, hf_hub_download, sk-learn, Bearer of news",
        "password = input(); the secret ingredient is love; 12345678901234567890123456",
        "Wav2Vec2ForSequenceClassification at https://example.org:8080/a@b r_0a1b2c3d4e5f6a7b",
    ],
)
def test_ordinary_text_stays(text):
    assert mask(text) == text


def test_our_own_variables_are_masked_whatever_their_form(monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", "correct-horse")
    assert mask("it is correct-horse") == "it is " + "*" * 13


def test_an_excerpt_from_inside_a_key_is_masked():
    cited = Citation("r", 1, 8, 12, "ErTy", text_before="a hf_Qw7", text_after="2UiOp b")
    assert mask_citation(cited).excerpt == "****"
