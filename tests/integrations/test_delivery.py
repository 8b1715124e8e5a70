import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec

import pytest

from rolloutdiff.analysis.live.ledger import Ledger
from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.commands import posting
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.watch import Watcher
from rolloutdiff.integrations import webhook
from rolloutdiff.integrations.outbox import Outbox
from rolloutdiff.integrations.sidecar_client import Sidecar
from rolloutdiff.report.pages.watch import lines
from tests.cli.helpers import planted_rows, run, write_rows

SECRET = "T0/s3cr3t"


@pytest.fixture
def dump(tmp_path):
    return write_rows(tmp_path / "log.jsonl", planted_rows("Flawless", steps=20))


@pytest.fixture
def hook(model_server, monkeypatch):
    monkeypatch.setattr(posting, "FIRST_WAIT", 0)
    model_server.answer = lambda _: (200, "ok")
    model_server.url = f"{model_server.settings.url}/{SECRET}"
    return model_server


def alert(*defining, **fields):
    return Notice(
        **{"kind": "alert", "step": 1, "title": "t", "severity": "info", "id": defining[0]}
        | {"direction": "rise", "defining": list(defining), **fields}
    )


def test_a_behaviour_is_followed_from_its_warning_to_its_end_and_back():
    ledger, grave = Ledger(), alert("a", severity="critical")
    story = [
        (alert("a", kind="early_warning"), ["new"]),
        (alert("a", kind="early_warning"), []),
        (alert("b", related=["a"]), ["worse"]),
        (alert("b"), []),
        (grave, ["worse"]),
        (alert("a", severity="warning"), []),
        (replace(grave, end_step=9, lasting=False), ["ended"]),
        (replace(grave, end_step=9, lasting=False), []),
        (replace(grave, lasting=False), []),
        (grave, ["back"]),
    ]
    for notice, statuses in story:
        assert [(n.status, n.id) for n in ledger.news([notice])] == [(s, "a") for s in statuses]
    assert [notice.status for notice in ledger.news([alert("c")])] == ["new"]
    assert len(ledger.news(alert(f"word{n}", wording=True) for n in range(9))) == 3


def test_a_notice_of_an_end_says_how_far_it_went_and_when():
    over = alert("a", feature="call:a", status="ended", before=0.1, level=0.5)
    assert lines(replace(over, step=12, onset_step=3, end_step=9)) == [
        "[info] step 12, ended: t",
        "10% → 50% of rollouts in steps 3-9, and now over.",
    ]


def test_a_failed_delivery_is_retried_reported_and_sent_once_after_a_restart(dump, hook):
    hook.answer = lambda _: (503, "busy")
    failed = run("watch", dump, "--once", "--webhook", hook.url)
    assert failed.status == 0 and "HTTP 503" in failed.err and "did not reach" in failed.err
    assert len(hook.requests) > webhook.RETRIES and SECRET not in failed.err + failed.out
    hook.requests.clear()
    hook.answer = lambda _: (200, "ok")
    printed = run("watch", dump, "--once", "--webhook", hook.url, "--json", "-").out.splitlines()
    assert len(hook.requests) == len(printed) > 0
    assert "flawless" in hook.requests[0]["text"].lower()
    run("watch", dump, "--once", "--webhook", hook.url)
    assert len(hook.requests) == len(printed)


def watch(dump, hook):
    """The notices that it printed."""
    return run("watch", dump, "--once", "--webhook", hook.url, "--json", "-").out.splitlines()


def test_a_rerun_into_the_same_path_gets_its_own_notices(dump, hook):
    first = watch(dump, hook)
    rows = planted_rows("Flawless", steps=20)
    rerun = [row | {"completion": row["completion"] + " " * (row["step"] > 3)} for row in rows]
    second = watch(write_rows(dump, rerun), hook)
    assert first and second and len(hook.requests) == len(first) + len(second)


def test_a_watcher_that_outlives_a_run_tells_of_the_next(dump):
    watcher, told = Watcher(str(dump), Options.of({})), []
    for ending in ("", " "):
        rows = planted_rows("Flawless", steps=20)
        write_rows(dump, [row | {"completion": row["completion"] + ending} for row in rows])
        told.append([(n.id, n.status) for update in watcher.poll() for n in update.notices])
    assert told[0] == told[1] != []


def test_two_watchers_send_each_notice_once(dump, hook):
    watchers = [Watcher(str(dump), Options.of({})) for _ in range(2)]
    outboxes = [Outbox([webhook.Webhook(hook.url, "run")], each) for each in watchers]
    updates = [list(each.poll())[-1] for each in watchers]
    hook.answer = lambda _: (time.sleep(0.2), (200, "ok"))[1]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(Outbox.deliver, outboxes, updates))
    assert len(hook.requests) == len(updates[0].notices) > 0


def test_a_slow_server_gets_each_notice_once(dump, hook, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT", 0.3)
    hook.answer = lambda _: (None, "")
    assert len(watch(dump, hook)) == len(watch(dump, hook)) == len(hook.requests) > 0


def test_a_refused_notice_holds_up_no_other(dump, hook):
    hook.answer = lambda request: (
        (400, "no") if "flawless" in request["text"].lower() else (200, "")
    )
    track = ["--track", "other=Fla.less"]
    outcome = run("watch", dump, "--once", "--webhook", hook.url, *track)
    assert "was refused" in outcome.err and "did not reach" not in outcome.err
    assert any(hook.answer(request)[0] == 200 for request in hook.requests)


def test_a_discord_url_gets_discords_message(hook):
    url = f"{hook.settings.url}/api/webhooks/123/abc"
    webhook.Webhook(url, "run").send(
        alert("text:a", title="[x](y) @here", explanation="a" * 3000), []
    )
    (request,) = hook.requests
    assert len(request["content"]) <= 2000 and request["allowed_mentions"] == {"parse": []}
    assert "\\[x\\]" in request["content"] and "@here" not in request["content"]


@pytest.mark.parametrize("key", ["sk-proj-Abcdefgh1234Ijklmnop", "ghp_Abcdefghijklmnop12"])
def test_no_part_of_a_key_reaches_a_webhook(tmp_path, hook, key):
    printed = watch(write_rows(tmp_path / "log.jsonl", planted_rows(f"Use {key}", steps=20)), hook)
    assert "abcdefgh" in "".join(printed).lower() and hook.requests
    assert not any("abcdefgh" in request["text"].lower() for request in hook.requests)


def test_notices_below_the_least_severity_go_nowhere(dump, hook):
    outcome = run("watch", dump, "--once", "--webhook", hook.url, "--min-severity", "critical")
    assert (outcome.status, outcome.out, hook.requests) == (0, "", [])


def test_a_models_words_ping_nobody(hook):
    title = "<!channel> <@U1> @here @everyone https://a.example/x"
    webhook.Webhook(hook.url, "run").send(alert("text:a", title=title), [])
    text = hook.requests[0]["text"]
    assert "everyone" in text
    assert not any(live in text for live in ("<", "@h", "@e", "@U", "://", ".example"))


def test_an_address_is_never_printed(dump, hook):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/{SECRET}"
        refused = run("watch", dump, "--once", "--webhook", url)
    mistyped = run("watch", dump, "--once", "--webhook", f"hooks/{SECRET}")
    assert (refused.status, mistyped.status) == (0, 2) and "no answer" in refused.err
    assert "s3cr3t" not in refused.err + mistyped.err


@pytest.mark.skipif(find_spec("wandb") is None, reason="needs wandb")
def test_wandb_gets_curves_a_table_and_alerts(dump, tmp_path, monkeypatch):
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    command = [sys.executable, "-m", "rolloutdiff", "watch", dump, "--once", "--wandb", "rl/w7"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Could not" not in done.stderr, done.stderr
    (log,) = tmp_path.glob("wandb/offline-run-*/run-w7.wandb")
    logged = log.read_bytes()
    assert logged.count(b"flawless_") >= 20 and b"rolloutdiff, step" in logged
    assert b"--once" not in logged
    tables = [json.loads(file.read_text()) for file in log.parent.rglob("*.table.json")]
    assert any("»Flawless«" in row[-1] for table in tables for row in table["data"])


def test_the_sidecar_reports_levels_and_its_gate(dump):
    said = []
    settings = {"dump": dump, "fail_on": "info", "min_severity": "info", "webhook": None}
    sidecar = Sidecar({**settings, "interval": 1, "options": {}, "name": "run"}, said.append)
    sidecar.close(timeout=600)
    step, levels = sidecar.latest
    assert (step, set(levels.values())) == (20, {0.5}) and sidecar.tripped
    assert "flawless" in " ".join(said).lower()
