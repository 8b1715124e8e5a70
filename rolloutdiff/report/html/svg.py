"""A matplotlib figure as inline SVG that fits any width and follows the page's theme.

A scaled SVG shrinks its text, which is then unreadable on a phone. So only the lines and bands go
into a layer that stretches; labels and markers keep their size and are placed in percent. The
output has no ids, dates or links: a figure always gives the same bytes, and charts cannot collide.
"""

from __future__ import annotations

import io
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from markupsafe import Markup

from rolloutdiff.report.drawing import PALETTE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The width at which a chart is drawn, before the browser stretches it.
_WIDTH = 600
_SVG = "{http://www.w3.org/2000/svg}"
_HREF = "{http://www.w3.org/1999/xlink}href"
_VARIABLES = {colour: f"var(--{name})" for name, colour in PALETTE.items()}

_CHART = Markup(
    '<svg class="chart" width="100%" height="{height}" role="img" aria-label="{label}">'
    '<svg viewBox="0 0 {width} {height}" preserveAspectRatio="none">{stretched}</svg>{placed}'
    "{over}</svg>"
)
_PATH = Markup('<path d="{}" style="{}"/>')
_MARKER = Markup('<svg x="{}" y="{}">{}</svg>')
_TEXT = Markup('<text x="{}" y="{}" dx="{}" text-anchor="{}">{}</text>')
#: Matplotlib's settings belong to the process, and the viewer draws in several threads.
_DRAWING = threading.Lock()


def inline_svg(
    draw: Callable[[Axes], None], height: int, label: str, over: Sequence[Markup] = ()
) -> Markup:
    """What `draw` puts on axes `height` pixels high. Tick labels hang outside, in the margins.

    `label` describes the chart to someone who cannot see it. `over` is SVG to lay on top.
    """
    with _DRAWING:
        root = ElementTree.fromstring(_render(draw, height))
    shapes = {f"#{path.get('id')}": path for path in root.iter(_SVG + "path") if path.get("id")}
    stretched, placed = [], []
    for element in _drawn(root):
        if element.tag == _SVG + "path":
            stretched.append(_path(element, element))
        elif element.tag == _SVG + "text":
            placed.append(_text(element))
        elif element.tag == _SVG + "use":
            shape = _path(shapes[element.attrib[_HREF]], element)
            x, y = (float(element.attrib[name]) for name in "xy")
            placed.append(_MARKER.format(_percent(x), round(y, 1), shape))
    return _CHART.format(
        width=_WIDTH,
        height=height,
        label=label,
        stretched=Markup().join(stretched),
        placed=Markup().join(placed),
        over=Markup().join(over),
    )


def _render(draw: Callable[[Axes], None], height: int) -> str:
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    # The user's own matplotlib settings must not reach the report.
    with style.context(["default", {"svg.fonttype": "none", "text.parse_math": False}]):
        figure = Figure(figsize=(_WIDTH / 72, height / 72), dpi=72, frameon=False)
        axes = figure.add_axes((0, 0, 1, 1), frameon=False)
        draw(axes)
        text = io.StringIO()
        FigureCanvasSVG(figure).print_svg(text)  # type: ignore[no-untyped-call]
    return text.getvalue()


def _drawn(parent: Element) -> Iterator[Element]:
    for child in parent:
        if child.tag == _SVG + "g":
            yield from _drawn(child)
        else:
            yield child


def _path(shape: Element, styled: Element) -> Markup:
    outline = re.sub(
        r"-?[\d.]+", lambda match: f"{round(float(match[0]), 1) + 0:g}", shape.get("d", "")
    )
    outline = re.sub(r"\s*([A-Za-z])\s*", r"\1", outline).strip()
    style = re.sub("#[0-9a-f]{6}", lambda match: _VARIABLES[match[0]], styled.get("style", ""))
    return _PATH.format(outline, style.replace(": ", ":").replace("; ", ";"))


def _text(element: Element) -> Markup:
    x, y = (float(element.attrib[name]) for name in "xy")
    anchor = re.search(r"text-anchor: (\w+)", element.get("style", ""))
    inside = min(max(x, 0), _WIDTH)
    return _TEXT.format(
        _percent(inside),
        round(y, 1),
        round(x - inside),
        anchor[1] if anchor else "start",
        element.text,
    )


def _percent(x: float) -> str:
    return f"{round(100 * x / _WIDTH, 2):g}%"
