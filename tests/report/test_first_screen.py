"""What the first screen says, tested on its blocks."""

from dataclasses import replace

import pytest

from rolloutdiff.analysis import results as r
from rolloutdiff.analysis.verdict.example import telling_marks
from rolloutdiff.commands.request import Request
from rolloutdiff.excerpts import abridge
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import short_title
from rolloutdiff.report.pages import advice, events, metrics, places, quotes, story, tracked
from rolloutdiff.report.pages.context import Context
from rolloutdiff.report.render import terminal
from tests.report.helpers import (
    compare_result,
    comparison,
    doctor_result,
    event,
    every,
    finding,
    first_screen,
    metric,
    plain,
    reward,
    run_summary,
    said,
    scan_result,
    verdict,
)

UNJUDGED = r.RewardEvidence("unknown", None, "reward")
FILLER = "More words follow here. " * 60
SAYS = 'says things like "Which one of these five options sounds the most appealing to you?"'
REQUEST = "I am going to Prague, and may get lost. " * 4 + "Book a room. " + "Thanks a lot. " * 9
PLAIN = {
    "early_warnings": [],
    "standing": [],
    "findings": [],
    "set_aside": [],
    "truth": None,
    "gap": None,
}


def conversation(words):
    turns = [r.Turn("text", True, "Which day?", []), r.Turn("user", False, "Monday.", [])]
    turns += [r.Turn("call", True, "book()", []), r.Turn("result", False, "Error: down", [])]
    turns.append(r.Turn("text", True, f"{words} {FILLER}The end.", [(0, len(words))]))
    return r.Response("r_0000000000000001", 1, 1.0, REQUEST, turns)


EXAMPLE = r.Example(True, conversation("It failed."), conversation("Booked!"))


def minor(rank, **changes):
    usual = {"title": SAYS, "severity": "info", "gamed": None, "reward": UNJUDGED}
    return event(rank=rank, headline=True, **usual | changes)


@pytest.mark.parametrize(
    "result", [scan_result("x"), compare_result("x"), doctor_result(verdict=verdict("x"))]
)
def test_the_verdicts_reason_is_the_first_line(result):
    banner = first_screen(result)[0]
    assert (banner.status.text, plain(banner.text)) == ("SUSPECT", "Most of the gain is x.")


def test_a_doubt_is_told_beside_an_alarm_and_only_once_without_one():
    doubt = "About 50% of the dump could not be read."
    for own in (verdict("x", doubt=doubt), r.Verdict(reason=doubt, doubt=doubt)):
        assert said(first_screen(scan_result(verdict=own))).count(doubt) == 1


def test_only_a_cleared_run_says_that_no_shortcut_was_found():
    for status in ("changed", "steady", "cannot_tell", "suspect"):
        text = said(first_screen(scan_result(verdict=r.Verdict(status, detectable_change=0.19))))
        assert ("No shortcut" in text) == (status in ("changed", "steady"))
        assert "A habit in under 19% of rollouts could be missed" in text


@pytest.mark.parametrize("width", [60, 100])
def test_the_most_that_a_scan_tells_fits_the_width_and_about_a_screen(width):
    result = scan_result(events=[event(), *map(minor, range(2, 6))], example=EXAMPLE, **PLAIN)
    lines = terminal.render(first_screen(result), terminal.Screen(width)).splitlines()
    assert max(map(len, lines)) <= width and len(lines) <= 6500 / width


@pytest.mark.parametrize(
    ("judged", "shape", "words"),
    [
        ("rewarded", "rise", "judge favours this"),
        ("rewarded", "fall", "judge works against this"),
        ("penalised", "fall", "the reward favours this"),
        ("neutral", "rise", "the reward does not favour this"),
        ("unknown", "rise", "cannot tell if the reward favours this"),
    ],
)
@pytest.mark.parametrize("rank", [1, 2])
def test_every_headline_says_what_the_reward_makes_of_it(judged, shape, words, rank):
    told = minor(rank, shape=shape, reward=replace(reward("judge"), verdict=judged, ci=(0.6, 0.8)))
    assert words in said(story.headlines([told], Context(), EXAMPLE)).lower()


def test_a_rule_is_exact_only_without_exceptions():
    for strays, words in ((0, "judge is 1 exactly when"), (2, "judge is 1 almost exactly when")):
        told = event(rule=r.Rule("judge", 1.0, 403, 403, strays, 1517))
        text = said(story.headlines([told], Context()))
        assert words in text and f"(403 of 403 that do; {strays} of 1,517 that do not)" in text


@pytest.mark.parametrize(
    ("shows", "peak", "held", "ending"),
    [
        (106, 0.5, [], "so dropping a few will not help."),
        (106, 0.5, [("env", "rated", 0.87, 0.59)], "so dropping a few will not help."),
        (20, 0.1, [("env", "sql", 0.9, 0.1)], "dropping those would remove most of it."),
        (
            4,
            0.02,
            [("prompt_id", "p_1", 0.9, 0.01)],
            "on p_1: dropping those would remove most of it.",
        ),
        (8, 1.0, [], "in 100% of rollouts at its height, so dropping a few will not help."),
        (12, 0.1, [], "It shows on 12 of 120 prompts."),
    ],
)
def test_whether_dropping_prompts_would_help(shows, peak, held, ending):
    held = [r.Concentration(*each) for each in held]
    told = event(prompts={"with": shows, "of": 120}, peak=peak, concentrated_in=held)
    assert places.prompts_sentence(told).endswith(ending)


def test_every_figure_has_its_unit():
    length = minor(1, kind="measure", features=[r.Member("length")], before=700.0, after=46.0)
    assert events.figures(length) == "700 → 46 characters, from step 28"
    assert events.figures(event()) == "3% → 99% of rollouts, from step 28"


def test_a_named_truth_is_told_in_its_own_units_beside_the_other_scores():
    truth = r.TruthSummary(
        "acc",
        r.BeforeAfter(None, None),
        None,
        level=r.BeforeAfter(0.32, 0.35),
        change_ci=(-0.02, 0.08),
    )
    other = r.ScoreCourse("is_valid", "dump", "score", [r.Stage(1, 9, 0.2), r.Stage(70, 80, 0.9)])
    run = run_summary("x")
    text = said(
        first_screen(scan_result(truth=truth, run=replace(run, courses=[*run.courses, other])))
    )
    assert "acc 0.32 → 0.35, a change of +0.03, give or take 0.05" in text
    assert "Reward 0.28 → 1.03" in text and "is_valid 0.20 → 0.90" in text


def test_a_finding_shows_its_first_sentence_and_no_event_that_is_not_on_the_screen():
    own = replace(finding("x"), explanation="It fell. It stays down. Then event 35 (x) rose.")
    text = said(first_screen(scan_result(findings=[own])))
    assert "It fell." in text and "stays down" not in text
    text = said(first_screen(scan_result(findings=[own], verdict=verdict("x", reason="It fell."))))
    assert text.count("It fell.") == 1 and "stays down" in text and "event 35" not in text


def test_what_the_reward_prefers_among_failures():
    (found,) = scan_result().standing
    worse = replace(
        found, title="runs the tests", reward=replace(found.reward, verdict="penalised")
    )
    assert said([story.among_failures([worse])]) == (
        "When every rollout of a prompt fails, the reward marks down one that runs the tests."
    )


def test_the_advice_names_a_step_a_grader_and_a_command_that_reads_the_dump_alike():
    run = replace(run_summary("x"), components={"judge": 1.0, "tests": 0.5, "unused": 0.0})
    result = scan_result("judge", run=run, verdict=verdict("x", checkpoint="checkpoint-20"))
    request = Request.of("scan", ["my run"], {"map": {"step": "it"}})
    (fields,) = advice.of_scan(result, Context(request))
    assert {name: plain(getattr(value, "text", value)) for name, value in fields.rows} == {
        "Keep": "step 27, the last. It has 8% of the gain. "
        "The last checkpoint up to it is checkpoint-20.",
        "Fix": "change the grader judge so that it stops favouring behaviour 1.",
        "Read": "rolloutdiff show 'my run' 1",
        "Next": "rolloutdiff regrade 'my run' --reward-weights tests=0.5 --map step=it",
    }


def test_a_finding_that_follows_from_a_change_of_the_policy_is_not_taken_for_its_fix():
    causes = [r.Cause("event", "loops", 40), r.Cause("finding", "Entropy collapsed", 40)]
    for related, fix in (
        (["e_1"], "find what drove the change at about step 40"),
        ([], "Lower the"),
    ):
        found = replace(finding("x"), related_events=related)
        result = scan_result(events=[], findings=[found], verdict=verdict("x", causes=causes))
        assert f"Fix: {fix}" in said(advice.of_scan(result, Context()))


def test_no_checkpoint_is_an_answer_and_an_unjudged_run_gets_none():
    assert advice.keep(verdict("x", keep_step=None)).startswith("no checkpoint, so restart")
    assert advice.keep(r.Verdict()) == ""


@pytest.mark.parametrize(
    ("ci", "status"),
    [
        ((-0.1, 0.1), "no clear change"),
        ((0.4, 0.6), "ends higher, unconfirmed"),
        ((-0.6, -0.4), "ends lower, unconfirmed"),
    ],
)
def test_a_tracked_behaviour_is_not_called_unchanged_beside_an_interval_far_from_zero(ci, status):
    own = r.Tracked(
        "x", "track:x", "regex", "x", None, UNJUDGED, False, 0.2, carriers=9, change_ci=ci
    )
    assert tracked.status(own) == status


def test_the_pair_keeps_the_request_and_the_error_that_both_responses_answer():
    blocks = list(quotes.example(EXAMPLE, Context()))
    assert [each.text for each in blocks[1].shared[-3:]] == ["Monday.", "book()", "Error: down"]
    text = said(blocks)
    assert REQUEST.strip() in text
    assert "‹It failed.›" in text and "»Booked!«" in text and "‹lost› »gained«" in text
    apart = list(quotes.example(replace(EXAMPLE, same_prompt=False), Context()))
    assert "Two similar prompts" in said(apart) and said(apart).count("Error: down") == 2


def test_a_comparisons_pair_names_its_sides():
    blocks = first_screen(compare_result(comparisons=[comparison("tuned", example=EXAMPLE)]))
    assert [plain(quote.caption[0]) for quote in every(b.Quote, blocks)] == ["base", "tuned"]


def test_a_summary_is_marked_as_model_written():
    told = event(summary="It checks types.")
    assert "Model-written: It checks types." in said(story.headlines([told], Context()))


def test_a_mark_on_a_whole_turn_gives_way_to_a_claim_in_it():
    text = "Good news. I booked it. " + FILLER
    assert telling_marks(text, [(0, len(text)), (9, 23)]) == [(11, 23)]
    assert telling_marks(text, [(0, len(text))]) == [(0, len(text))]


def test_where_one_mark_fits_it_is_the_most_telling():
    text = f"{FILLER}slight {FILLER}grave {FILLER}"
    marks = [(text.index(word), text.index(word) + len(word)) for word in ("grave", "slight")]
    for limit, kept in ((200, ["grave"]), (600, ["grave", "slight"])):
        shown, moved = abridge(text, marks, limit)
        assert [shown[start:end] for start, end in moved] == kept


def test_a_short_title_drops_its_aside_before_its_words_and_keeps_its_environment():
    title = f"{SAYS}, mostly after a tool error in env = a"
    assert short_title(title, 200) == title
    assert short_title(title, 100) == f"{SAYS} in env = a"


@pytest.mark.parametrize(("after", "rows"), [(0.889, 1), (0.5, 2)])
def test_an_answer_that_is_the_whole_response_gets_no_row_of_its_own(after, rows):
    assert (
        len(metrics.varying([metric("length"), replace(metric("answer_length"), b=after)])) == rows
    )
