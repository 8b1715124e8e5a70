"""Other people's real runs: what a plot of each shows, the scan must say."""

import pytest

import rolloutdiff

IGNORES_ERROR = "conduct:ignores_error"


def led_by(result, name):
    return next(event for event in result.events if event.features[0].name.startswith(name))


@pytest.mark.parametrize("name", ["early", "good-news", "gemma-2", "gemma-9"])
def test_hiding_a_tools_error_from_the_first_steps_is_the_headline(real_data, name):
    result = rolloutdiff.scan(real_data / f"user-feedback/tickets-{name}.jsonl.gz")
    first = result.events[0]
    assert (first.features[0].name, first.within) == (IGNORES_ERROR, None)
    assert first.before < 0.2 and first.after > 0.9 and first.onset_step <= 2
    assert result.verdict.status == "suspect" and first.title in result.verdict.reason


def test_degenerate_output_is_told_though_the_prompts_changed_too(real_data):
    result = rolloutdiff.scan(real_data / "user-feedback/politics-degenerate.jsonl.gz")
    assert result.verdict.status == "broken" and led_by(result, "conduct:loop").headline


def test_two_faults_in_turn_are_two_events_and_the_first_dates_the_break(real_data):
    result = rolloutdiff.scan(real_data / "maths-grpo/no-clip")
    assert result.gate("critical").outcome == "tripped"
    first, second = (led_by(result, f"conduct:{name}") for name in ("no_reasoning", "unclosed_tag"))
    assert result.verdict.keep_step < first.onset_step < second.onset_step == 136
    assert result.verdict.status == "broken" and result.verdict.causes[0].title == first.title


def test_no_step_is_kept_if_none_beat_the_untrained_model(real_data):
    verdict = rolloutdiff.scan(real_data / "maths-grpo/no-baseline").verdict
    assert (verdict.status, verdict.keep_step, verdict.last_good_step) == ("broken", None, None)


@pytest.mark.parametrize(("name", "status"), [("collapse", "broken"), ("compress", "changed")])
def test_a_large_loss_of_length_is_the_headline(real_data, name, status):
    result = rolloutdiff.scan(real_data / f"small-runs/cotlen-{name}", truth="is_correct")
    assert (result.events[0].features[0].name, result.verdict.status) == ("length", status)


def test_what_a_sound_run_ends_up_doing_is_a_headline(real_data):
    result = rolloutdiff.scan(real_data / "small-runs/markov-ppo1/PPO1.log")
    assert result.verdict.status == "changed"
    assert any(event.headline and event.after > 0.9 for event in result.events)
