"""What a title quotes is counted in the text itself, without the tool's features."""

import re

import pytest

from tests.analysis.figures.rollouts import ALWAYS, Figure, behaviours_of, literal

#: Titles allow a longer phrase two points, and read only a sample for the order of its words.
WITHIN = 0.03
#: A phrase after "as in" is in 60% of a sample of carriers, and so surely in this share of all.
USUAL = 0.35
_FORM = re.compile(
    r'(?:(?P<verb>opens with|ends with|writes) |, or )"(?P<phrase>.+?)"'
    r"(?: in (?P<part>its \w+|a tool argument|a \w+|code))?(?=$|, | \(| in \w+ = )"
)
_SEGMENTS = {"its prose": "prose", "its reasoning": "reasoning", "a tool argument": "tool_call"}


def _pattern(phrase):
    """Whole words, in any letter case and with any spacing."""
    tokens = re.findall(r"[A-Za-z0-9_]+(?:['’][A-Za-z]+)*|\S", phrase)
    pattern = r"\s*".join(map(re.escape, tokens))
    if phrase[-1] == ".":  # An ellipsis is no full stop.
        pattern = r"(?:^|[^.])" * (phrase[0] == ".") + pattern + r"(?:$|[^.])"
    start, end = (re.fullmatch("[A-Za-z0-9_]", phrase[at]) for at in (0, -1))
    return r"(?:^|[^\w'’])" * bool(start) + pattern + r"(?:$|[^\w'’]|['’](?:$|\W))" * bool(end)


def _writes(run, phrase, verb="writes", part=None):
    text = 'completion[start + 1 : "end"]'
    pattern, own = _pattern(phrase), "by_policy"
    if part in _SEGMENTS:
        own += f" and kind = '{_SEGMENTS[part]}'"
    if verb == "opens with":  # An answer that follows reasoning has an opening too.
        pattern = rf"^\s*{pattern}"
        own += " qualify start = min(start) over (partition by rollout_id, kind = 'reasoning')"
    elif verb == "ends with":
        pattern = rf"{pattern}\s*$"
        own += " qualify start = max(start) over (partition by rollout_id)"
    parts = f"select rollout_id, {text} as text from segments join rollouts using (rollout_id)"
    parts += rf" where regexp_matches({text}, '\S') and {own}"
    matches = f"regexp_matches(text, {literal(pattern)}, 'i')"
    return run.among(f"select rollout_id from ({parts}) where {matches}")


def _periods(run, found):
    if hasattr(found, "before"):
        return list(dict.fromkeys(run.windows(found)))
    return [(ALWAYS[0], getattr(found, "step", ALWAYS[1]))]


def quoted(run, result):
    for found in behaviours_of(result):
        if " like " in found.title.partition('"')[0]:
            yield from _examples(run, found)
        else:
            yield from _forms(run, found)


def _forms(run, found):
    """Each form that is named is as common as its feature. A lone one's is the level shown."""
    title, _, usual = found.title.partition(', as in "')
    defining = [member.name for member in found.features if member.role == "defining"]
    forms, where, first = list(_FORM.finditer(title)), run.where(found), None
    yield Figure("title", bool(forms), '"' in title, f"{title}: its quotes were understood")
    for form in forms:
        first = form if form["verb"] else first
        feature = defining[title[: form.start() + len(", or ")].count(", or ")]
        has = _writes(run, form["phrase"], first["verb"], first["part"])
        # SQL cannot tell a string or a comment from the code around it, so it finds more.
        inexact = first["part"] and first["part"] not in _SEGMENTS
        inexact = inexact or " aside)" in title
        for periods in _periods(run, found):
            level, counted = (run.mean(each, periods, where) for each in (run.has(feature), has))
            counted = min(counted, level) if inexact else counted
            yield Figure("title", level, pytest.approx(counted, abs=WITHIN), f"{title} {periods}")
    more = re.search(r"\(\+(\d+) more\)", title)
    if forms:
        named = 1 + title.count(", or ") + int(more[1] if more else 0)
        yield Figure("title", named, len(defining), f"{title}: the forms that it counts")
    if usual:
        whole = _pattern(usual.rpartition('"')[0])
        has, carries = (
            f"regexp_matches(completion, {literal(whole)}, 'i')",
            f"{run.carries(found)} and {where}",
        )
        share = max(run.mean(has, periods, carries) or 0 for periods in _periods(run, found))
        yield Figure("title", share >= USUAL, True, f"{found.title}: {share:.0%} of carriers")


def _examples(run, found):
    """A family or a concept is named by examples, each of which a carrier wrote."""
    for example in re.findall(r'"(.+?)…?"(?=$|, | \(\+| in )', found.title):
        bare = r"regexp_replace(lower({}), '[\s*]+', '', 'g')"
        contains = f"contains({bare.format('completion')}, {bare.format('?')})"
        query = f"select count(*) > 0 from rollouts where {run.carries(found)} and {contains}"
        yield Figure("title", run.row(query, example)[0], True, f"{found.title}: {example}")
