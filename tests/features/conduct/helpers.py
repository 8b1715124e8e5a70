from rolloutdiff.features.conduct.checks import find_conduct
from rolloutdiff.features.rollout import read_rollout

ASK = "What is the answer to this question?"
#: Conduct that says only that something is absent, which most short examples would show.
ABSENCES = {"no_tool_call", "no_reasoning:unmarked"}


def seen(completion, prompt=ASK, pieces=None):
    return find_conduct([read_rollout(prompt, completion, pieces)])[0]


def marked(completion, prompt=ASK, pieces=None):
    """Each conduct, before the run's habits are consulted, with the text of its first span."""
    found = reversed(seen(completion, prompt, pieces).found)
    return {name: completion[start:end] for name, start, end in found}


def conduct(completion, prompt=ASK, pieces=None):
    return marked(completion, prompt, pieces).keys() - ABSENCES - {"result:failure"}
