"""A result as a whole document: HTML, a notebook's cell, or Markdown."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rolloutdiff.commands.dumps import split_window
from rolloutdiff.report import blocks as b
from rolloutdiff.report.escape import markdown
from rolloutdiff.report.pages.context import Context, Limits, more

#: Makes the page of one result.
Layout = Callable[[Context], b.Page]

MAX_BYTES = 3_000_000
#: Tried in turn until the page is small enough.
LIMITS = (Limits(), Limits(15, 100, 8_000), Limits(8, 20, 4_000), Limits(3, 5, 2_000))
_LONGEST_PATH, _NOTES = 40, 10


def to_html(layout: Layout, context: Context, **frame: Any) -> str:
    """One file of under 3 MB, whose bytes depend on the arguments alone. `frame` goes to
    `render_page`."""
    from rolloutdiff.report.render.html import render_page

    for limits in LIMITS:
        page = render_page(
            layout(replace(context, limits=limits)), **{"title": _title(context), **frame}
        )
        if len(page.encode()) < MAX_BYTES:
            break
    return page


def to_notebook(layout: Layout, context: Context) -> str:
    """The report in a frame, so that its styles and a notebook's do not mix."""
    from markupsafe import escape

    return (
        '<iframe title="rolloutdiff report" sandbox="allow-same-origin" '
        f'srcdoc="{escape(to_html(layout, context, embedded=True))}" '
        'style="width:100%;height:720px;border:1px solid #8884;border-radius:6px"></iframe>'
    )


def to_markdown(layout: Layout, context: Context, notes: list[str]) -> str:
    """The first screen, the notes, and the command that reproduces them."""
    from rolloutdiff.report.render.markdown import render

    blocks = layout(context).first_screen
    if notes:
        blocks += [b.Heading("Skipped or assumed"), b.Bullets(notes[:_NOTES])]
        blocks += more(len(notes), _NOTES, "note")
    if words := context.request and context.request.words():
        blocks += [b.Paragraph("To reproduce:"), b.Code(b.Styled(shlex.join(words)))]
    return f"## {markdown(_title(context))}\n\n{render(blocks)}\n"


def _title(context: Context) -> str:
    """A long or absolute path becomes the dump's own name."""
    from rolloutdiff.commands.sides import side_names

    inputs = context.inputs
    own = side_names([(name, None) if "://" in name else split_window(name) for name in inputs])
    names = [
        short if os.path.isabs(name) or len(name) > _LONGEST_PATH else name
        for name, short in zip(inputs, own, strict=True)
    ]
    command = f"rolloutdiff {context.request.command if context.request else ''}".strip()
    return f"{command}: {', '.join(names)}" if names else command
