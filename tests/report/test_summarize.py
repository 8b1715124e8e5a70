import json
import socket
from dataclasses import replace

import pytest

from rolloutdiff.commands import summarize as module
from rolloutdiff.commands.endpoint import KEY_VARIABLE, REASONING_TOKENS
from rolloutdiff.commands.summarize import summarize
from rolloutdiff.errors import UsageError
from tests.model_server import reply
from tests.report.helpers import citation, compare_result, comparison, event, scan_result


@pytest.fixture
def server(model_server):
    model_server.answer = lambda request: reply("It checks types.")
    return model_server


@pytest.fixture
def result():
    return scan_result(events=[event(f"span{rank}", rank) for rank in (1, 2, 3)], notes=[])


def summaries(result):
    return [found.summary for found in result.events]


def test_only_summaries_and_a_note_are_added(server, result):
    after = summarize(result, server.settings)
    assert summaries(after) == ["It checks types."] * 3
    assert "model-written (tiny)" in after.notes[0]
    bare = [replace(found, summary=None) for found in after.events]
    assert replace(after, events=bare, notes=[]) == result


def test_only_the_cited_excerpts_are_sent(server, result):
    summarize(result, server.settings)
    (message,) = server.requests[0]["messages"]
    assert message["content"] == module._INSTRUCTION.format(excerpts="- span1")
    assert server.requests[0]["path"] == "/v1/chat/completions"


def test_only_our_own_key_is_sent(server, result, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login another password service")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer meant-for-another-service")
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "meant-for-another-service")
    summarize(result, replace(server.settings, max_calls=1))
    monkeypatch.setenv(KEY_VARIABLE, "ours")
    summarize(result, replace(server.settings, max_calls=1))
    assert "another-service" not in str(server.requests)
    assert "Bearer ours" in server.requests[1]["headers"]


def test_the_call_budget_goes_to_the_best_ranked(server, result):
    after = summarize(result, replace(server.settings, max_calls=2))
    assert len(server.requests) == 2
    assert summaries(after) == ["It checks types.", "It checks types.", None]
    assert "left 1 unwritten" in after.notes[1]


@pytest.mark.parametrize(("budget", "calls"), [(100, 0), (400, 1), (700, 2)])
def test_the_token_budget_holds_even_if_every_byte_is_a_token(server, result, budget, calls):
    summarize(result, replace(server.settings, max_tokens=budget))
    assert len(server.requests) == calls
    sent = [len(r["messages"][0]["content"].encode()) + r["max_tokens"] for r in server.requests]
    assert sum(sent) <= budget


def test_a_server_that_counts_more_tokens_is_believed(server, result):
    server.answer = lambda request: reply("Long.", tokens=7900)
    summarize(result, server.settings)
    assert len(server.requests) == 1


def test_answers_are_cached_for_one_model(server, result):
    first = summarize(result, server.settings)
    assert summarize(result, replace(server.settings, max_calls=1)) == first
    assert len(server.requests) == 3
    summarize(result, replace(server.settings, model="other"))
    assert len(server.requests) == 6


def test_a_damaged_cache_is_asked_again(server, result, tmp_path):
    first = summarize(result, server.settings)
    next(tmp_path.glob("summaries/*")).write_text('"half')
    assert summarize(result, server.settings) == first
    assert len(server.requests) == 4


def test_an_answer_becomes_one_short_inert_line(server, result):
    server.answer = lambda request: reply("\n\x1b[2J" + "word " * 200 + "\nmore")
    summary = summaries(summarize(result, server.settings))[0]
    assert summary.startswith(r"\x1b[2Jword") and len(summary) == 240


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (500, "{}", "HTTP 500"),
        (429, "{}", "HTTP 429"),
        (401, "{}", "set ROLLOUTDIFF_API_KEY"),
        (307, "{}", "HTTP 307"),
        (200, "<html>", "no answer"),
        (200, '{"choices": []}', "no answer"),
        (*reply(None), "no answer"),
        (None, "", "in time"),
    ],
)
def test_a_failure_costs_one_call_and_the_summaries(server, result, status, body, reason):
    server.answer = lambda request: (status, body)
    after = summarize(result, replace(server.settings, timeout=30 if status else 0.5))
    assert replace(after, notes=[]) == result
    assert reason in after.notes[0]
    assert len(server.requests) <= 1


def test_an_endpoint_that_is_down_leaves_a_note(server, result):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        after = summarize(result, replace(server.settings, url=url))
    assert "no connection" in after.notes[0]


def test_comparisons_share_the_budget_by_rank(server):
    both = [
        comparison(name, events=[event(f"{name}{rank}", rank) for rank in (1, 2)]) for name in "ab"
    ]
    after = summarize(compare_result(comparisons=both), replace(server.settings, max_calls=2))
    assert [summaries(each) for each in after.comparisons] == [["It checks types.", None]] * 2


@pytest.mark.parametrize("events", [[], [event(citations=[citation("x", "without")])]])
def test_without_a_cited_span_there_is_no_call(server, events):
    bare = scan_result(events=events)
    assert (summarize(bare, server.settings), server.requests) == (bare, [])


@pytest.mark.parametrize("changes", [{"url": None}, {"model": None}, {"url": "127.0.0.1/v1"}])
def test_there_is_no_default_endpoint(server, result, monkeypatch, changes):
    monkeypatch.setenv("OPENAI_BASE_URL", server.settings.url)
    with pytest.raises(UsageError, match="endpoint"):
        summarize(result, replace(server.settings, **changes))
    assert not server.requests


@pytest.mark.parametrize(
    "short",
    [
        reply("<think>The user wants", finish_reason="length"),
        reply("", finish_reason="length"),
        reply(None, reasoning_content="The user wants"),
    ],
)
def test_a_model_that_reasons_is_given_room_once(server, result, short):
    whole = reply("<think>\nThe user wants a line.</think>\n\nIt flatters.")
    server.answer = lambda request: whole if request["max_tokens"] > 1000 else short
    assert summaries(summarize(result, server.settings)) == ["It flatters."] * 3
    assert [request["max_tokens"] for request in server.requests] == [60, *[REASONING_TOKENS] * 3]


def test_a_model_that_refuses_max_tokens_and_a_temperature(server, result):
    def answer(request):
        for name in ("max_tokens", "temperature"):
            if name in request:
                return 400, json.dumps({"error": {"message": f"Unsupported parameter: '{name}'"}})
        return reply("It flatters.")

    server.answer = answer
    assert summaries(summarize(result, server.settings)) == ["It flatters."] * 3
    assert [request.get("max_completion_tokens") for request in server.requests[1:]] == [60] * 4
