"""Counts, prevalences and means, and the curves that are drawn from them."""

from tests.analysis.figures.rollouts import ALWAYS, Figure, behaviours_of, events_of, figures, near


def of_the_run(run, result):
    names = "rollouts", "steps", "groups", "prompts", "first_step", "last_step"
    counts = run.row(
        "select count(*), count(distinct step), count(distinct (step, group_id)), "
        "count(distinct prompt_id), min(step), max(step) from rollouts"
    )
    yield from figures(result.run, **dict(zip(names, counts, strict=True)))
    for course in result.run.courses:
        for stage in course.stages:
            steps = stage.first_step, stage.last_step
            own = course.source == "dump"
            mean = (
                run.mean(run.column(course.name), steps) if own else run.logged(course.name, steps)
            )
            yield from figures(stage, course.name, mean=mean)
    for phase in result.phases:
        yield from figures(phase, reward=run.mean("reward", (phase.start_step, phase.end_step)))
    stages = result.run.courses[0].stages
    yield from figures(
        result.run.reward, "the reward", before=stages[0].mean, after=stages[-1].mean
    )


def of_the_gain(run, result):
    if not (gain := result.gain):
        return
    windows = gain.before_steps or (0, 0), gain.after_steps or (1, 1)
    before, after = (run.mean(run.column(gain.score), each) for each in windows)
    yield from figures(gain, before=before, after=after)
    total = sum(part.amount for part in gain.parts)
    yield Figure("GainPart.amount", total, near(after - before, 1e-5), "the parts add up")
    for part in gain.components:
        weight = result.run.components[part.name] if hasattr(result, "run") else None
        early, late = (run.mean(f"coalesce({run.column(part.name)}, 0)", w) for w in windows)
        if weight:
            yield from figures(part, part.name, amount=weight * (late - early))


def of_rules_and_prompts(run, result):
    for event in [event for event in events_of(result) if event.kind == "feature"]:
        has = f"({run.carries(event)} and {run.where(event)})"
        query = f"select count(distinct prompt_id) filter ({has}), count(distinct prompt_id)"
        counts = dict(zip(("with", "of"), run.row(f"{query} from rollouts"), strict=True))
        yield Figure("Event.prompts", event.prompts, counts, event.title)
        if rule := event.rule:
            score = run.column(rule.score)
            for side, where in (("with", has), ("without", f"not {has}")):
                query = f"select count_if(abs({score} - ?) < 1e-5), count({score}) from rollouts"
                hits, scored = run.row(f"{query} where {where}", rule.value)
                counts = {f"hits_{side}": hits, f"rollouts_{side}": scored}
                yield from figures(rule, event.title, **counts)


def of_events(run, result):
    for event in events_of(result):
        windows, where = run.windows(event), run.where(event)
        before, peak, after = (run.mean(run.value(event), each, where) for each in windows)
        yield from figures(event, event.title, before=before, peak=peak, after=after)
        if lull := event.lull:
            mean = run.mean(run.value(event), (lull.first_step, lull.last_step), where)
            yield from figures(lull, event.title, mean=mean)
        if event.onset_range:
            dates = [event.onset_range[0], event.onset_step, event.onset_range[1]]
            yield Figure("Event.onset_range", dates, sorted(dates), event.title)
        for member in event.features[:4] + event.features[4:][-2:]:
            value = run.column(member.name) or run.has(member.name)
            if member.name.startswith("family:"):
                value = run.carries(event) if member.role == "defining" else None
            if value:
                before, after = (run.mean(value, each, where) for each in windows[:2])
                yield from figures(member, member.name, before=before, after=after)


def of_environments(run, result):
    for event in events_of(result):
        value = run.value(event)
        for place in event.by_environment:
            where, about = run.inside(place), f"{event.title}: {place.value}"
            onset = 1 if run.sides else place.onset_step or event.onset_step
            (share,) = run.row(f"select avg({where}::int) from rollouts")
            before = run.mean(value, (ALWAYS[0], onset - 1), where)
            yield from figures(place, about, share=share, before=before)
            after = run.mean(value, place.after_steps or (1, 1), where)
            first, last = place.after_steps or (1, 1)
            late = f"{where} and period between {first} and {last}"
            (prompts,) = run.row(f"select count(distinct prompt_id) from rollouts where {late}")
            yield from figures(place, about, after=after, after_prompts=prompts)
        for place in event.concentrated_in:
            yield from _concentration(run, event, place)


def _concentration(run, event, place):
    """Over the periods in which the behaviour is common."""
    before = run.windows(event)[0]
    common = before if event.peak < event.before else (before[1] + 1, event.end_step or ALWAYS[1])
    there = f"prompt_id = '{place.value}'" if place.column == "prompt_id" else run.inside(place)
    carries = f"{run.carries(event)} and {run.where(event)}"
    share = run.mean(f"{carries} and {there}", common) / run.mean(carries, common)
    yield from figures(place, event.title, share=share, expected=run.mean(there, common))


def of_other_behaviours(run, result):
    for found in [*result.early_warnings, *result.standing]:
        steps = ALWAYS[0], getattr(found, "step", ALWAYS[1])
        yield from figures(found, found.title, prevalence=run.mean(run.carries(found), steps))


def of_tracked(run, result):
    for found in result.tracked:
        has = f"regexp_matches(completion, '{found.definition}')"
        rollouts, carriers = run.row(f"select count(*), count_if({has}) from rollouts")
        yield from figures(found, rollouts=rollouts, carriers=carriers, prevalence=run.mean(has))
        windows = found.before_steps or (0, 0), found.after_steps or (1, 1)
        before, after = (run.mean(has, each) for each in windows)
        yield from figures(found, found.name, before=before, after=after)


def of_curves(run, result):
    drawn = [(result.reward_series, "reward", "true")]
    drawn += [(event.series, run.value(event), run.where(event)) for event in events_of(result)]
    drawn += [(found.series, run.carries(found), "true") for found in result.standing]
    if result.truth:
        drawn.append((result.truth.series, run.column(result.truth.column), "true"))
    for curve, value, where in drawn:
        query = f"select period, avg(mean) from {run.by_group(value, where)} group by 1 order by 1"
        steps, values = zip(*run.rows(query), strict=True) if curve else ((), ())
        if curve:
            yield from figures(curve, curve.name, steps=list(steps), values=list(values))
        if curve and curve.bounds:
            bounds = run.row(f"select min({value}), max({value}) from rollouts")
            yield from figures(curve, curve.name, bounds=bounds)


def of_cited_rollouts(run, result):
    query = "select step, reward, completion from rollouts where rollout_id = ?"
    for found in [*events_of(result), *behaviours_of(result), *getattr(result, "findings", ())]:
        for cited in found.citations:
            step, reward, completion = run.row(query, cited.rollout_id)
            yield from figures(cited, found.title, step=step, reward=reward)
            marked = completion[cited.start : cited.end]
            for bound in ("start", "end"):
                yield Figure(f"Citation.{bound}", cited.excerpt in marked, True, found.title)
    for shown in (result.example.early, result.example.late) if result.example else ():
        step, reward, _ = run.row(query, shown.rollout_id)
        yield from figures(shown, step=step, reward=reward)
