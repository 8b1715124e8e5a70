import pytest

from rolloutdiff.features import windows
from rolloutdiff.features.rollout import read_rollout
from rolloutdiff.features.words import Words


def test_a_document_read_in_windows_has_the_same_words_and_spans(monkeypatch):
    lines = "".join(f"Line {n % 7} says much the same.\n" for n in range(40))
    text = f"<think>Hmm\n{lines}</think>Now:\n{lines}```python\nx = 1  # one\n```\nGood bye"
    document = read_rollout("", text, None, keep_spans=True)

    def found():
        extract = Words().extract([document])
        spans = Words().spans(document, extract.index["feature"].to_list())
        spans = {name: sorted(own) for name, own in spans.items()}
        return extract.index.sort("feature").rows(), spans, extract.columns["repetition"][0]

    index, spans, repetition = found()
    monkeypatch.setattr(windows, "WINDOW_CHARACTERS", 300)
    assert len(list(windows.split_document(document))) > 8
    assert found() == (index, spans, pytest.approx(repetition, abs=0.02))
