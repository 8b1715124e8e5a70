"""Results in plain words, shared by the terminal, HTML and Markdown reports.

Everything returned is plain text that may hold a model's words: each report escapes it. What
several reports say is gathered here; what one command says is in the module named after it.
"""

from rolloutdiff.report.wording.citations import best_citation, citation_facts
from rolloutdiff.report.wording.events import (
    behaviour_evidence,
    checks,
    environment_sentences,
    evidence,
    is_downward,
    is_paid_for,
    level,
    levels,
    measure_name,
    open_warnings,
    prompt_mix_phrase,
    related_sentence,
    reward_label,
    set_aside_sentence,
    unit,
    when,
    when_about,
)
from rolloutdiff.report.wording.findings import doctor_verdict, finding_when, skipped_checks
from rolloutdiff.report.wording.overview import (
    reward_trend,
    run_facts,
    skip_line,
    skipped_input_sentence,
    trainer_trends,
)
from rolloutdiff.report.wording.pay import (
    hidden_by_reward,
    moved_at_the_top,
    reward_sentence,
    top_reward_sentence,
)

__all__ = [
    "behaviour_evidence",
    "best_citation",
    "checks",
    "citation_facts",
    "doctor_verdict",
    "environment_sentences",
    "evidence",
    "finding_when",
    "hidden_by_reward",
    "is_downward",
    "is_paid_for",
    "level",
    "levels",
    "measure_name",
    "moved_at_the_top",
    "open_warnings",
    "prompt_mix_phrase",
    "related_sentence",
    "reward_label",
    "reward_sentence",
    "reward_trend",
    "run_facts",
    "set_aside_sentence",
    "skip_line",
    "skipped_checks",
    "skipped_input_sentence",
    "top_reward_sentence",
    "trainer_trends",
    "unit",
    "when",
    "when_about",
]
