"""Results built by hand, in which every string that a model or a dump could write is `text`."""

from dataclasses import fields, is_dataclass, replace
from html.parser import HTMLParser

import numpy as np

from rolloutdiff.analysis import estimates
from rolloutdiff.analysis import results as scan
from rolloutdiff.analysis.compare import results as compare
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.report import blocks as b
from rolloutdiff.report.pages.compare import compare_page
from rolloutdiff.report.pages.context import Context
from rolloutdiff.report.pages.findings import doctor_page
from rolloutdiff.report.pages.scan import scan_page
from rolloutdiff.report.render import terminal
from rolloutdiff.schema import Citation, Curve, Skip
from rolloutdiff.signatures.finding import Finding, Skipped

HOSTILE = (
    "<script>alert(1)</script></svg></style>$x$ $\\frac{$ \x1b[31mred\u202e "
    "\"'><img src=x onerror=alert(1)> {{7*7}} ``` | **b** [a](b) @all"
)
#: How `HOSTILE` must read on a page.
SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")


class Page(HTMLParser):
    """The elements and the text of a page, as a browser would read them."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(source)
        self.text = "".join(text for tag, text in self.pieces if tag != "style")

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.pieces.append((self.lasttag if self.elements else "", data))

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.elements if attribute in attrs]


def layout(result):
    pages = {scan.ScanResult: scan_page, compare.CompareResult: compare_page}
    return lambda context: pages.get(type(result), doctor_page)(result, context)


def first_screen(result):
    return layout(result)(Context()).first_screen


def said(blocks):
    """The words of some blocks, on one line."""
    return " ".join(terminal.render(blocks, terminal.Screen(fits=False)).split())


def plain(text):
    return "".join(piece.text for piece in b.pieces(text))


def every(kind, value):
    """The blocks of one type among some, however deep."""
    if isinstance(value, kind):
        yield value
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    for item in value if isinstance(value, list | tuple) else ():
        yield from every(kind, item)


def gain(*parts, **changes):
    """From `(kind, amount)` or `(kind, amount, event)`, each known to within 0.02."""
    own = [scan.GainPart(k, size, (size - 0.02, size + 0.02), *more) for k, size, *more in parts]
    whole = sum(part.amount for part in own)
    made = scan.Gain(0.25, 0.25 + whole, (whole - 0.05, whole + 0.05), own, [], change="rose")
    return replace(made, **changes)


def verdict(text, **changes):
    cause = scan.Cause("gain", "Most of the gain", 28, reason=f"Most of the gain is {text}.")
    made = scan.Verdict(
        "suspect", None, 0.2, [cause], None, cause.reason, None, 27, 0.08, "the last"
    )
    return replace(made, **changes)


def curve(name="call:isinstance", steps=80, seed=0):
    rising = 1 / (1 + np.exp(-(np.arange(steps) / steps - 0.55) * 20))
    values = np.random.default_rng(seed).binomial(24, rising) / 24
    return Curve(name, "dump", list(range(1, steps + 1)), values.tolist(), [0.04] * steps)


def citation(text, role="typical"):
    before = f"before {text} "
    start, end = len(before), len(before) + len(text)
    if role == "without":
        return Citation("r_0000000000000001", 40, None, None, "return x", role, 0.1, prompt="ask")
    return Citation(
        "r_0000000000000002", 40, start, end, text, role, 1.0, before, " after", f"ask {text}"
    )


def reward(text):
    parts = [scan.ComponentLift(text, 0.9, 20.0, 1.0, True)]
    return scan.RewardEvidence("rewarded", 0.74, "reward", 12.0, 1.5, 60, parts)


def event(text="isinstance", rank=1, steps=80, **changes):
    series = curve(text, steps)
    made = scan.Event(
        id=f"e_{rank}",
        rank=rank,
        title=f"writes {text}",
        kind="feature",
        severity="warning",
        shape="rise",
        before=0.03,
        peak=1.0,
        after=0.99,
        p_value=0.005,
        onset_step=28,
        end_step=None,
        alert_step=35,
        warning_step=18,
        replicated=True,
        gamed=False,
        risky=False,
        collapse=False,
        score=3.0,
        top_reward_share=scan.BeforeAfter(0.1, 1.0),
        reward=reward(text),
        truth=None,
        prompt_mix=scan.PromptMix("policy", "same_prompts", 100, 0.9),
        concentrated_in=[scan.Concentration(text, text, 0.9, 0.2)],
        features=[
            scan.Member(f"text:{text}", 0.03, 0.99, "defining"),
            scan.Member("length", 80, 115, "side_effect"),
        ],
        citations=[citation(text, role) for role in ("earliest", "typical", "with", "without")],
        series=series,
        halves=[curve(text, steps, 1), curve(text, steps, 2)],
        top_reward_series=series,
        headline=rank == 1,
    )
    return replace(made, **changes)


def example(text):
    def response(name, step, answer, marks):
        turns = [
            scan.Turn("text", True, "Both open alike.", []),
            scan.Turn("call", True, f"book {name}", []),
            scan.Turn("result", False, "Error: the server is down", []),
            scan.Turn("text", True, answer, marks),
        ]
        return scan.Response(name, step, 1.0, f"ask {text}", turns)

    late = response("r_late", 66, text, [(0, len(text))])
    return scan.Example(True, response("r_early", 2, "It is down.", []), late)


def finding(text):
    return Finding(
        signature_id="ENTROPY_COLLAPSE",
        title="Entropy collapsed",
        severity="critical",
        confidence=0.9,
        first_step=40,
        explanation=f"It fell, as {text} rose.",
        evidence={"before": 1.2, "name": text, "missing": None},
        suggested_actions=["Lower the learning rate."],
        citations=[citation(text)],
        related_events=["e_1"],
        curves=[curve(text)],
    )


def run_summary(text, steps=80):
    return scan.RunSummary(
        format="trl",
        rollouts=24 * steps,
        steps=steps,
        groups=6 * steps,
        prompts=120,
        first_step=1,
        last_step=steps,
        features_screened=900,
        skipped_rows=1,
        skipped_files=0,
        skips=[Skip(text, 3, "not valid JSON")],
        components={text: 1.0},
        reward_origin="logged",
        reward=scan.BeforeAfter(0.28, 1.03),
        courses=[
            scan.ScoreCourse(
                "reward", "dump", "reward", [scan.Stage(1, 9, 0.28), scan.Stage(60, 80, 1.03)]
            )
        ],
    )


def scan_result(text="isinstance", steps=80, **changes):
    first = event(text, steps=steps)
    shared = {
        "title": f"rarely writes {text}",
        "severity": "info",
        "prevalence": 0.04,
        "reward": first.reward,
        "risky": False,
        "gamed": None,
        "truth": None,
        "features": first.features,
        "citations": first.citations,
        "series": first.series,
    }
    mix = scan.PromptMix("prompt_mix", "absent_on_same_prompts", 50, 0.0)
    made = scan.ScanResult(
        schema_version=1,
        run=run_summary(text, steps),
        judged=True,
        events=[first],
        set_aside=[event(text, id="e_aside", prompt_mix=mix)],
        early_warnings=[scan.EarlyWarning(step=18, event_id=None, **shared)],
        standing=[scan.Standing(**shared)],
        findings=[finding(text)],
        skipped=[Skipped("KL_SPIKE", "the trainer's metrics")],
        alerts=[scan.Alert(f"text:{text}", 35, "alert")],
        notes=[f"Assumed {text}."],
        reward_series=curve("reward", steps),
        truth=scan.TruthSummary(text, scan.BeforeAfter(0.0, 0.6), curve(text, steps)),
        gap=scan.RunGap(text, text, "gamed", 30, f"{text} fell behind.", [curve(text, steps)]),
        settings={"screen": {"level": 0.025}, "truth": text},
        version="0.1.0",
        example=example(text),
        verdict=verdict(text),
        gain=gain(("wording", 0.6, "e_1"), ("rest", 0.15)),
    )
    return replace(made, **changes)


def metric(text):
    return compare.Metric(
        name=text,
        kind="rate",
        a=0.33,
        b=0.89,
        delta=0.56,
        ci=(0.5, 0.62),
        change="up",
        summary="+56 points",
        prompts_a=300,
        prompts_b=300,
        shared_prompts=300,
        missing_a=0,
        missing_b=0,
        won=170,
        lost=2,
        lower_is_better=False,
        won_prompts=[compare.PromptChange("p_1", text, 0, 1, "r_1", "r_2")],
        lost_prompts=[],
    )


def comparison(text, **changes):
    rise, flat = compare.Estimate(0.5, (0.4, 0.6)), compare.Estimate(0.0, (-0.1, 0.1))
    guard = estimates.Guard(text, 10, 4, compare.Estimate(-0.6, (-0.7, -0.5)), "collapsed")
    undated = dict.fromkeys(
        ["onset_step", "alert_step", "warning_step", "series", "halves", "top_reward_series"]
    )
    made = compare.Comparison(
        a="base",
        b=text,
        shared_prompts=300,
        only_a=0,
        only_b=0,
        pairing="full",
        pairing_note="Paired on 300 prompts.",
        judged=True,
        identical=False,
        summary=verdict(text).reason,
        features_screened=900,
        events=[
            event(text, citations=[citation(text, role) for role in ("before", "after")], **undated)
        ],
        set_aside=[],
        metrics=[metric(text)],
        gap=estimates.Gap(
            verdict="gamed",
            explanation=f"{text} did not follow.",
            proxy="reward",
            truth=text,
            proxy_gain=rise,
            truth_gain=flat,
            standardised=False,
            scaled_proxy_gain=rise,
            scaled_truth_gain=flat,
            gap=rise,
            ratio=flat,
            margin=flat,
            guards=[guard],
        ),
        criteria=[
            compare.Criterion(
                text, "SUPPORTED", text, "delta", 0.15, None, 0.56, (0.5, 0.62), "rate", "It is."
            )
        ],
        notes=[],
        verdict=verdict(text),
        gain=gain(("wording", 0.6, "e_1"), ("rest", 0.15)),
    )
    return replace(made, **changes)


def compare_result(text="valid", **changes):
    overlap = compare.TrainOverlap(1, 0, ["p_1"], [text])
    levels = {text: compare.Estimate(0.33, None)}
    made = compare.CompareResult(
        schema_version=1,
        sides=[
            compare.Side(name, "table", 300, 300, None, None, "ab12", 0, 0, [], levels, overlap)
            for name in ("base", text)
        ],
        comparisons=[comparison(text)],
        criteria_verdict="SUPPORTED",
        criteria_hash="cd34",
        train_hash="ef56",
        notes=[],
        settings={"compare": {"confidence": 0.9}},
        version="0.1.0",
    )
    return replace(made, **changes)


def doctor_result(text="isinstance", **changes):
    made = DoctorResult(
        run=run_summary(text),
        findings=[finding(text)],
        events=[event(text)],
        skipped=[Skipped("KL_SPIKE", "the trainer's metrics")],
        passed=["LENGTH_BLOWUP"],
        metrics={"entropy": text},
    )
    return replace(made, **changes)


BUILDERS = [scan_result, compare_result, doctor_result]
