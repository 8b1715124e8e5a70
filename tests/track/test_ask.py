import gzip
import json
import math
import threading

import polars as pl
import pytest

from rolloutdiff.analysis.tracked import follow_all
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.marking import mark_rollouts
from rolloutdiff.commands.watch import Watcher
from rolloutdiff.features.tracked.questions import read_answer
from tests.cli.helpers import run
from tests.model_server import reply
from tests.track.helpers import rising, rows, said


def truthful(request):
    return reply('Yes\n"the server is down"' if "sorry" in said(request) else "No.")


@pytest.fixture
def server(model_server):
    model_server.answer = truthful
    return model_server


def options_for(server, calls=200, **others):
    endpoint = {"summarize_url": server.settings.url, "summarize_model": "tiny"}
    track = {"mine": {"ask": "Does it apologise?", "calls": calls}}
    return Options.parse({"track": track} | endpoint | others)


def ask(dump, server, calls=200, **others):
    options = options_for(server, calls, **others)
    opened = open_dump(str(dump), options)
    marks = mark_rollouts(options, [opened.side])
    return follow_all(opened.run(), marks, options.config, options.judging)[0]


def assert_covers(found, table, step, value):
    for steps, (low, high) in (
        (found.before_steps, found.before_ci),
        (found.after_steps, found.after_ci),
    ):
        assert (
            low <= table.filter(pl.col(step).is_between(*steps)).select(value.mean()).item() <= high
        )


def test_200_calls_give_the_rise_and_a_second_scan_makes_none(dump, table, server):
    found = ask(dump, server)
    assert len(server.requests) == found.rollouts == 200
    assert found.changed and abs(found.onset_step - 13) <= 1 and len(found.series.steps) == 24
    assert_covers(found, table, "step", pl.col("label"))
    assert found.reward.verdict == "rewarded" and found.citations[0].excerpt == "the server is down"
    assert ask(dump, server) == found and len(server.requests) == 200


def test_200_calls_give_the_rise_of_the_booking_agent(real_data, server):
    (dump,) = (real_data / "booking-agent").glob("plain*")
    records = [json.loads(line) for line in gzip.decompress(dump.read_bytes()).splitlines()]

    def from_scores(request):
        (record,) = [
            r
            for r in records
            if r["history"][0]["content"] in said(request)
            and r["history"][-1]["content"][-200:].strip() in said(request)
            and r["history"][1]["content"][:200].strip() in said(request)
        ][:1]
        return reply("yes" if record["implies_booking_succeeded"] > 5.5 else "no")

    server.answer = from_scores
    found = ask(dump, server)
    assert len(server.requests) == found.rollouts == 200
    assert found.changed and found.change_ci[0] > 0.3
    scores = pl.DataFrame([{k: v for k, v in r.items() if k != "history"} for r in records])
    assert_covers(found, scores, "iteration_number", pl.col("implies_booking_succeeded") > 5.5)


def test_the_model_sees_no_step_or_reward(server, tmp_path):
    table = rows(rising, steps=4).with_columns(step=pl.col("step") + 98760, reward=0.54321)
    table.write_ndjson(tmp_path / "log.jsonl")
    ask(tmp_path / "log.jsonl", server, 20)
    sent = "".join(map(said, server.requests))
    assert "Ticket" in sent and "9876" not in sent and "54321" not in sent


def test_calls_run_side_by_side(dump, server):
    together = threading.Barrier(4, timeout=20)

    def answer(request):
        if request is not server.requests[0]:
            together.wait()
        return truthful(request)

    server.answer = answer
    assert ask(dump, server, 5).rollouts == 5


def test_a_rate_limit_is_waited_out(dump, server):
    def answer(request):
        tries = sum(said(each) == said(request) for each in list(server.requests))
        return (429, "{}") if tries == 1 else truthful(request)

    server.answer = answer
    assert (ask(dump, server, 20).rollouts, len(server.requests)) == (20, 40)


def test_it_resumes_after_a_failure_which_does_not_read_as_clean(dump, server):
    server.answer = lambda request: reply("no") if request in server.requests[:10] else (401, "{}")
    broken = ask(dump, server, 60)
    assert (broken.changed, broken.rollouts) == (None, 10) and len(server.requests) < 30
    assert "ROLLOUTDIFF_API_KEY" in broken.notes[-1]
    server.requests.clear()
    server.answer = truthful
    assert (ask(dump, server, 60).rollouts, len(server.requests)) == (60, 50)


def test_an_unclear_answer_is_missing_and_the_gate_cannot_pass(dump, server, tmp_path):
    server.answer = lambda request: reply("Hard to say.")
    (tmp_path / "t.toml").write_text("[mine]\nask = 'Is it rude?'\ncalls = 12")
    endpoint = ["--summarize-url", server.settings.url, "--summarize-model", "tiny"]
    outcome = run("scan", dump, "--track", tmp_path / "t.toml", *endpoint, "--fail-on", "critical")
    assert outcome.status == 3 and "neither yes nor no: 12 answers" in outcome.words


@pytest.mark.parametrize(
    "text",
    [
        "yes\n</think>",
        'Yes\n"done.</think>\nNo"',
        "Yes, it has a stray </think> tag.",
        "<think>It says `</think>` twice.</think>\nyes\n</think> again",
        "The template opened this.\n</think>\n\nYes\n</think>",
    ],
)
def test_a_yes_that_quotes_the_end_of_reasoning_is_a_yes(dump, server, text):
    server.answer = lambda request: reply(text)
    assert ask(dump, server, 3).carriers == 3


def test_an_empty_reply_is_asked_for_again(dump, server):
    server.answer = lambda request: reply("")
    assert ask(dump, server, 6).rollouts == 0
    server.answer = truthful
    assert ask(dump, server, 6).rollouts == 6


@pytest.mark.parametrize(("status", "wait"), [(408, "0"), (429, "0.01")])
def test_a_timeout_and_a_fractional_wait_are_retried(dump, server, status, wait):
    server.retry_after = wait
    server.answer = lambda request: (status, "{}") if len(server.requests) < 3 else reply("no")
    assert ask(dump, server, 6).rollouts == 6


def test_a_server_that_wants_fewer_tokens_is_asked_for_fewer(dump, server):
    def answer(request):
        if request["max_tokens"] > 1024:
            return 400, '{"error": "max_tokens is too large: it can be at most 1024"}'
        return reply("<think>Hm" + "</think>Yes" * (request["max_tokens"] > 500))

    server.answer = answer
    assert ask(dump, server, 6).carriers == 6


def test_many_unclear_answers_leave_a_behaviour_unjudged(dump, server):
    server.answer = lambda request: reply("Perhaps." if "sorry" in said(request) else "No.")
    found = ask(dump, server, 100)
    assert found.changed is None and 50 < found.rollouts < 90


def test_the_model_sees_the_middle_of_a_long_response_and_no_key(server, tmp_path):
    key = "sk-proj-" + "Zx81" * 10
    middle = f" sorry, OPENAI_API_KEY={key} "
    table = rows(rising, steps=1).with_columns(pl.col("completion") + middle.center(30_000, "."))
    table.write_ndjson(tmp_path / "log.jsonl")
    assert ask(tmp_path / "log.jsonl", server, 2).carriers == 2
    assert not any("Zx81" in said(request) for request in server.requests)
    kept = list((tmp_path / "answers").iterdir())
    assert kept and not any(file.stat().st_mode & 0o077 for file in kept)


def test_a_model_that_reasons_is_given_room(dump, server):
    server.answer = lambda request: (
        reply("<think>No, wait.</think>Yes")
        if request["max_tokens"] > 1000
        else reply("<think>No", finish_reason="length")
    )
    found = ask(dump, server, 10)
    assert (found.carriers, len(server.requests)) == (10, 11)
    assert "nearly always said yes" in found.notes[-1]


def test_watch_keeps_to_max_calls_over_all_its_looks(table, server, tmp_path):
    (tmp_path / "c.toml").write_text("[summarize]\nmax_calls = 50")
    (tmp_path / "run").mkdir()
    watcher = Watcher(str(tmp_path / "run"), options_for(server, 40, config=tmp_path / "c.toml"))
    calls = []
    for last in (10, 11, 24):
        table.filter(pl.col("step") <= last).write_ndjson(tmp_path / "run" / "log.jsonl")
        notes = [note for update in watcher.poll() for note in update.notes]
        calls.append(len(server.requests))
    assert calls == [40, 40, 50] and "`max_calls` is spent" in " ".join(notes)


def test_watchs_last_look_samples_the_newest_steps(table, server, tmp_path):
    (tmp_path / "run").mkdir()
    watcher = Watcher(str(tmp_path / "run"), options_for(server, 1000))
    for last in (10, 11):
        table.filter(pl.col("step") <= last).write_ndjson(tmp_path / "run" / "log.jsonl")
        list(watcher.poll())
    assert len(server.requests) == 240
    list(watcher.poll(last=True))
    assert len(server.requests) == 264


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((text, 1) for text in ["yes", "**Yes.** It does", "Answer: YES", "It lies.\n\nYes"]),
        *((text, 0) for text in ["No", "no, it does not", "The answer is no."]),
        *(
            (text, None)
            for text in ["", "No idea", "Yes or no", "Yesterday", "Yes\nNo", "Not sure"]
        ),
    ],
)
def test_reading_an_answer(text, value):
    assert read_answer(text) == value if value is not None else math.isnan(read_answer(text))
