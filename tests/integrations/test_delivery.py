import json
import socket
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest

from rolloutdiff.analysis.live.ledger import Ledger
from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.integrations import webhook
from rolloutdiff.integrations.sidecar_client import Sidecar
from rolloutdiff.report.wording.watch import lines
from tests.cli.helpers import planted_rows, run, write_rows

SECRET = "T0/s3cr3t"


@pytest.fixture
def dump(tmp_path):
    return write_rows(tmp_path / "log.jsonl", planted_rows("Flawless", steps=20))


@pytest.fixture
def hook(model_server, monkeypatch):
    monkeypatch.setattr(webhook, "FIRST_WAIT", 0)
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
        "10% → 50% in steps 3-9, and now over.",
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
    sidecar = Sidecar({**settings, "interval": 1, "options": {}}, said.append)
    sidecar.close(timeout=600)
    step, levels = sidecar.latest
    assert (step, set(levels.values())) == (20, {0.5}) and sidecar.tripped
    assert "flawless" in " ".join(said).lower()
