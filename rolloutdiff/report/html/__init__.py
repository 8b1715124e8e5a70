"""A result as one HTML page that runs no script and fetches nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jinja2 import Environment
from markupsafe import Markup

from rolloutdiff.analysis.compare.results import CompareResult
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.regrade.results import RegradeResult
from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.analysis.runs.results import RunsResult
from rolloutdiff.commands.transcripts import Transcripts
from rolloutdiff.report import escape
from rolloutdiff.report.html.environment import environment

if TYPE_CHECKING:
    from rolloutdiff.store import Store

Result = ScanResult | CompareResult | DoctorResult | RunsResult | RegradeResult

MAX_BYTES = 3_000_000

_TEMPLATES = {
    ScanResult: "scan",
    CompareResult: "compare",
    DoctorResult: "doctor",
    RunsResult: "runs",
    RegradeResult: "regrade",
}


@dataclass(frozen=True)
class Limits:
    """How much of a result a page shows. Whatever is left out is counted on the page."""

    #: Events that get charts and every citation; metrics get three times as many charts.
    full: int
    #: The rows of any list.
    rows: int
    #: Characters to which a cited rollout, or its prompt, can be expanded.
    characters: int


#: Tried in turn until the page is small enough.
LIMITS = (
    Limits(15, 400, 30_000),
    Limits(15, 100, 8_000),
    Limits(8, 20, 4_000),
    Limits(3, 5, 2_000),
)


def render_html(result: Result, inputs: Sequence[str] = (), stores: Sequence[Store] = ()) -> str:
    """The report, in under 3 MB. The same arguments give the same bytes.

    `inputs` are the names to show for what was read. Cited rollouts are read whole from `stores`.
    """
    return render_result(environment(), result, inputs, transcripts=Transcripts(stores))


def notebook_html(result: Result, inputs: Sequence[str] = (), stores: Sequence[Store] = ()) -> str:
    """The report in a frame, so that its styles and a notebook's do not mix."""
    frame = Markup(
        '<iframe title="rolloutdiff report" sandbox="allow-same-origin" srcdoc="{}" '
        'style="width:100%;height:720px;border:1px solid #8884;border-radius:6px"></iframe>'
    )
    page = render_result(
        environment(), result, inputs, transcripts=Transcripts(stores), embedded=True
    )
    return str(frame.format(page))


def render_result(
    templates: Environment, result: Result, inputs: Sequence[str], **context: Any
) -> str:
    """The viewer passes its own templates, and `links` that lead from figures to rollouts."""
    command = next(name for kind, name in _TEMPLATES.items() if isinstance(result, kind))
    template = templates.get_template(f"{command}.html")
    names = [escape.public_name(name) for name in inputs]
    for limits in LIMITS:
        page = template.render(context, result=result, command=command, inputs=names, limits=limits)
        if len(page.encode()) < MAX_BYTES:
            break
    return page
