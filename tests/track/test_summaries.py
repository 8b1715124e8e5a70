"""The line on each event, and the calls that every use of a model shares."""

import json
import socket
from dataclasses import replace

import pytest

import rolloutdiff
from rolloutdiff.commands import summarize
from rolloutdiff.commands.calls import Budget, Caller
from rolloutdiff.commands.endpoint import KEY_VARIABLE, REASONING_TOKENS
from rolloutdiff.commands.options import Options
from rolloutdiff.errors import UsageError
from tests.cli.helpers import run
from tests.model_server import reply
from tests.track.helpers import said


@pytest.fixture
def server(model_server):
    model_server.answer = lambda request: reply("It checks types.")
    return model_server


@pytest.fixture(scope="module")
def result(dump):
    """With three events, whose only excerpts are `span1` to `span3`."""
    found = rolloutdiff.scan(dump).result
    event = found.events[0]
    cited = next(each for each in event.citations if each.start is not None)
    events = [replace(event, citations=[replace(cited, excerpt=f"span{n}")]) for n in (1, 2, 3)]
    return replace(found, events=events)


def finish(results, server, **changes):
    options = Options.parse({})
    settings = replace(server.settings, sample=0, **changes)
    options = replace(options, config=replace(options.config, summarize=settings))
    return summarize.Summarizer(options).finish(results)


def summaries(result, server, **changes):
    (after,), _ = finish([result], server, **changes)
    return [event.summary for event in after.events]


def call(server, **changes):
    caller = Caller(replace(server.settings, **changes), Budget())
    return caller.replies(["Well?"], "a question", 60)["Well?"], caller.failure


def test_only_summaries_and_a_note_are_added(server, result):
    (after,), notes = finish([result], server)
    assert [event.summary for event in after.events] == ["It checks types."] * 3
    assert len(notes) == 1 and "model-written (tiny)" in notes[0]
    assert replace(after, events=[replace(e, summary=None) for e in after.events]) == result
    assert said(server.requests[0]) == summarize._INSTRUCTION.format(excerpts="- span1")
    assert server.requests[0]["path"] == "/v1/chat/completions"


def test_a_sample_of_0_sends_the_excerpts_alone_and_settings_alone_send_nothing(
    dump, server, tmp_path
):
    config = tmp_path / "settings.toml"
    config.write_text(f'[summarize]\nurl = "{server.settings.url}"\nmodel = "tiny"\nsample = 0')
    sides = ["compare", f"{dump}@:12", f"{dump}@13:", "--config", config, "--fail-on", "critical"]
    without = run(*sides)
    assert server.requests == []
    outcome = run(*sides, "--summarize")
    assert "It checks types." in outcome.out and outcome.status == without.status == 0
    assert server.requests and not any("Question" in said(each) for each in server.requests)


def test_only_our_own_key_is_sent(server, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login another password service")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer meant-for-another-service")
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "meant-for-another-service")
    call(server)
    monkeypatch.setenv(KEY_VARIABLE, "ours")
    call(server, model="other")
    assert "another-service" not in str(server.requests)
    assert "Bearer ours" in server.requests[1]["headers"]


def test_the_call_budget_goes_to_the_best_ranked_of_each_result(server, result):
    halves = [replace(result, events=result.events[at : at + 2]) for at in (0, 1)]
    after, notes = finish(halves, server, max_calls=2)
    assert [[bool(e.summary) for e in each.events] for each in after] == [[1, 1], [1, 0]]
    assert len(server.requests) == 2 and "unwritten: 1" in notes[1]


@pytest.mark.parametrize(("budget", "calls"), [(100, 0), (400, 1), (700, 2)])
def test_the_token_budget_holds_even_if_every_byte_is_a_token(server, result, budget, calls):
    summaries(result, server, max_tokens=budget)
    assert len(server.requests) == calls
    assert sum(len(said(r).encode()) + r["max_tokens"] for r in server.requests) <= budget


def test_a_server_that_counts_more_tokens_is_believed(server, result):
    server.answer = lambda request: reply("Long.", tokens=7900)
    assert summaries(result, server, max_tokens=8000) == ["Long.", None, None]


def test_replies_are_kept_for_one_model_and_a_damaged_one_is_asked_again(server, tmp_path):
    assert call(server) == call(server) and len(server.requests) == 1
    next(tmp_path.glob("answers/*")).write_text('"half')
    assert call(server) == call(server, model="other") == ("It checks types.", None)
    assert len(server.requests) == 3


def test_an_answer_becomes_one_short_inert_line(server, result):
    server.answer = lambda request: reply("\n\x1b[2J" + "word " * 200 + "\nmore")
    summary = summaries(result, server)[0]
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
def test_a_failure_costs_the_summaries_and_is_named(server, result, status, body, reason):
    server.answer = lambda request: (status, body)
    (after,), (note,) = finish([result], server, timeout=30 if status else 0.2)
    assert after == result and reason in note and len(server.requests) <= 3


def test_an_endpoint_that_is_down_is_named(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        answer, failure = call(server, url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
    assert answer is None and "no connection" in failure


def test_without_a_cited_span_there_is_no_call(server, result):
    bare = replace(result, events=[replace(result.events[0], citations=[])])
    assert (finish([bare], server), server.requests) == (([bare], []), [])


@pytest.mark.parametrize(("url", "model"), [(None, "m"), ("http://h", None), ("127.0.0.1/v1", "m")])
def test_there_is_no_default_endpoint(server, monkeypatch, url, model):
    monkeypatch.setenv("OPENAI_BASE_URL", server.settings.url)
    with pytest.raises(UsageError, match="endpoint"):
        Options.parse({"summarize": True, "summarize_url": url, "summarize_model": model})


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
    assert summaries(result, server) == ["It flatters."] * 3
    assert [request["max_tokens"] for request in server.requests] == [60, *[REASONING_TOKENS] * 3]


def test_a_model_that_refuses_max_tokens_and_a_temperature(server, result):
    def answer(request):
        for name in ("max_tokens", "temperature"):
            if name in request:
                return 400, json.dumps({"error": {"message": f"Unsupported parameter: '{name}'"}})
        return reply("It flatters.")

    server.answer = answer
    assert summaries(result, server) == ["It flatters."] * 3
    assert [request.get("max_completion_tokens") for request in server.requests[1:]] == [60] * 4
