"""A result as one HTML page that runs no script and fetches nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rolloutdiff import words
from rolloutdiff.analysis.compare.results import CompareResult
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.features.naming import describe
from rolloutdiff.report import escape, numbers, wording, wording_compare
from rolloutdiff.report.drawing import PALETTE
from rolloutdiff.report.html import charts, citations

MAX_BYTES = 3_000_000

_TEMPLATES = {ScanResult: "scan", CompareResult: "compare", DoctorResult: "doctor"}


@dataclass(frozen=True)
class _Limits:
    """How much of a result a page shows. Whatever is left out is counted on the page."""

    #: Events that get charts and every citation; metrics get three times as many charts.
    full: int
    #: The rows of any list.
    rows: int


#: Tried in turn until the page is small enough.
_LIMITS = (_Limits(15, 400), _Limits(15, 100), _Limits(8, 20), _Limits(3, 5))


def render_html(
    result: ScanResult | CompareResult | DoctorResult, inputs: Sequence[str] = ()
) -> str:
    """The report, in under 3 MB. `inputs` are the names to show for what was read.

    The same arguments give the same bytes.
    """
    return _render(result, inputs, embedded=False)


def notebook_html(
    result: ScanResult | CompareResult | DoctorResult, inputs: Sequence[str] = ()
) -> str:
    """The report in a frame, so that its styles and a notebook's do not mix."""
    frame = Markup(
        '<iframe title="rolloutdiff report" sandbox="allow-same-origin" srcdoc="{}" '
        'style="width:100%;height:720px;border:1px solid #8884;border-radius:6px"></iframe>'
    )
    return str(frame.format(_render(result, inputs, embedded=True)))


def _render(
    result: ScanResult | CompareResult | DoctorResult, inputs: Sequence[str], embedded: bool
) -> str:
    command = next(name for kind, name in _TEMPLATES.items() if isinstance(result, kind))
    template = _environment().get_template(f"{command}.html")
    names = [escape.public_name(name) for name in inputs]
    for limits in _LIMITS:
        page = template.render(
            result=result, command=command, inputs=names, limits=limits, embedded=embedded
        )
        if len(page.encode()) < MAX_BYTES:
            break
    return page


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        finalize=_inert,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        wording=wording,
        compared=wording_compare,
        charts=charts,
        citations=citations,
        carriers_sql=escape.carriers_sql,
        flat_settings=_flat_settings,
        palette=PALETTE,
        installed_version=version("rolloutdiff"),
    )
    environment.filters.update(
        line=escape.one_line,
        short_title=escape.short_title,
        describe=describe,
        percent=numbers.percent,
        number=numbers.number,
        signed=numbers.signed,
        counted=words.count,
        listing=words.listing,
    )
    return environment


def _inert(value: object) -> object:
    """Applied to everything that a template prints, before it is escaped."""
    return (
        escape.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
    )


def _flat_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat_settings(value, f"{prefix}{name}.")
        elif value not in (None, [], ()):
            yield prefix + name, str(value)
