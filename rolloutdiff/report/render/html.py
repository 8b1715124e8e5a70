"""Blocks as HTML that runs no script and fetches nothing. The markup is in `blocks.html`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from rolloutdiff.excerpts import joined
from rolloutdiff.report import blocks as b
from rolloutdiff.report.render import drawing
from rolloutdiff.report.render.svg import inline_svg
from rolloutdiff.words import one_line, visible

#: A mark on more characters than this is paler, so that what it marks can be read.
_BROAD = 100


def render(blocks: Iterable[b.Block]) -> Markup:
    """A part of a page, which needs `style.css`."""
    macros: Any = environment().get_template("blocks.html").module
    return Markup().join(getattr(macros, type(block).__name__)(block) for block in blocks)


def render_page(page: b.Page, templates: Environment | None = None, **context: Any) -> str:
    """`templates` may have a `page.html` of their own, which gets the `content` and `context`."""
    details = list(page.details())
    sections = [each for each in details if isinstance(each, b.Heading) and each.anchor]
    templates = templates or environment()
    content = templates.get_template("content.html").render(
        page=page, details=details, sections=sections
    )
    return templates.get_template("page.html").render(context, content=Markup(content))


@cache
def environment(*packages: str) -> Environment:
    """The templates of `packages` take the place of ours that have the same name.

    In any of them, `blocks|draw` draws some blocks, and `text|inline` a `Text`.
    """
    made = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # folding constants takes longer than it saves
    )
    made.globals.update(palette=drawing.PALETTE, dates=drawing.dates, smoothing=drawing.smoothing)
    made.filters.update(
        draw=render,
        inline=inline,
        kind=lambda block: type(block).__name__,
        line=one_line,
        plain=lambda text: "".join(piece.text for piece in b.pieces(text)),
        passage=_passage,
        svg=inline_svg,
        extent=_extent,
    )
    return made


def inline(text: b.Text) -> Markup:
    return Markup().join(map(_piece, b.pieces(text)))


def _piece(piece: b.Styled) -> Markup:
    words, style = escape(visible(piece.text)), piece.style
    if style:
        tag = {"strong": "b", "code": "code", "mark": "mark", "lost": "mark"}.get(style, "span")
        broad = " broad" * (style == "mark" and len(piece.text) > _BROAD)
        words = Markup(f'<{tag} class="{style}{broad}">{words}</{tag}>')
    return Markup(f'<a href="{escape(piece.link)}">{words}</a>') if piece.link else words


def _passage(passage: b.Passage, marking: b.Style) -> Iterator[tuple[bool, Markup]]:
    """Its stretches: whether each is code, and its marked text."""
    start, marks = 0, joined(passage.marks)
    for stretch in b.divided(passage.text, passage.code, "code"):
        own = [(first - start, last - start) for first, last in marks]
        yield bool(stretch.style), inline(b.divided(stretch.text, own, marking))
        start += len(stretch.text)


def _extent(ends: tuple[float, float], scale: tuple[float, float]) -> str:
    """The CSS that places a stretch of a scale."""
    low, high = scale
    left, right = (min(max((end - low) / ((high - low) or 1), 0), 1) for end in sorted(ends))
    return f"left:{left:.1%};width:{right - left:.1%}"
