"""From rollouts full of markup, through a real scan, to every report."""

import pickle
import socket

import numpy as np
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.report.escape import carriers_sql
from tests.report.helpers import HOSTILE, SHOWN, Page

STEPS, PROMPTS, SAMPLES = 24, 8, 4


@pytest.fixture(scope="module")
def rollouts():
    step = np.repeat(np.arange(1, STEPS + 1), PROMPTS * SAMPLES)
    hostile = np.random.default_rng(0).random(len(step)) < np.where(step > 12, 0.7, 0.0)
    return pl.DataFrame(
        {
            "step": step,
            "prompt": [f"Question {row // SAMPLES % PROMPTS}" for row in range(len(step))],
            "completion": [f"Four.\n{HOSTILE}" if has else "Four." for has in hostile],
            "reward": hostile.astype(float),
        }
    )


@pytest.fixture(scope="module")
def report(rollouts):
    return rolloutdiff.scan(rollouts, workers=1)


def test_the_rollouts_appear_literally(report):
    page = Page(report.to_html())
    assert SHOWN in page.text
    assert not {"script", "img"} & set(dict(page.elements))
    assert "\x1b" not in page.text + report.to_markdown() + repr(report)


def test_the_printed_query_lists_exactly_the_carriers(report, rollouts):
    query = carriers_sql(report.events[0].features)
    assert query in Page(report.to_html()).text
    listed = report.connect().sql(query).pl()
    assert listed["reward"].to_list() == [1.0] * int(rollouts["reward"].sum())


def test_a_notebook_gets_the_rollouts_of_a_run_and_of_an_event(report, rollouts):
    assert report.frame("rollouts").height == rollouts.height
    first = report.events[0]
    assert first.rollouts().columns == report.frame("rollouts").columns
    assert first.rollouts()["completion"].to_list() == [f"Four.\n{HOSTILE}"] * int(
        rollouts["reward"].sum()
    )
    assert report.events == report.result.events == pickle.loads(pickle.dumps(report.events))


def test_without_summarize_nothing_connects(rollouts, monkeypatch):
    attempts = []
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, lambda _, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *where, **_: attempts.append(where))
    report = rolloutdiff.scan(rollouts, workers=1)
    assert report.to_html() and report.events[0].summary is None
    assert attempts == []
