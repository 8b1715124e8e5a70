"""What a page is made of. A page is written once as blocks, and `render/` draws them.

Blocks hold plain text, which may be a model's. Only a renderer escapes it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from rolloutdiff.excerpts import Span
    from rolloutdiff.schema import Curve

#: `mark` is what the policy gained, and `lost` what it lost. The last four are labels.
Style = Literal["", "strong", "quiet", "code", "mark", "lost", "tag", "good", "warning", "critical"]
Colour = Literal["blue", "orange", "green", "purple", "ink", "muted"]
Dash = Literal["solid", "dashed", "dotted"]

#: A name between backticks, unless it is inside a quotation of the model's.
_QUOTED_OR_CODE = re.compile(r'"[^"]*"|(?<![`\w])`([^`\s][^`]{0,200})`(?![`\w])')


@dataclass(frozen=True)
class Styled:
    """Text that is shown exactly as it is. Only HTML follows the link."""

    text: str
    style: Style = ""
    link: str | None = None


#: A `str` is our own prose, in which `backticks` set a name as code.
Text: TypeAlias = str | Styled | Sequence[str | Styled]


@dataclass(frozen=True)
class Banner:
    """A page's first sentence, after its status."""

    text: Text
    status: Styled | None = None


@dataclass(frozen=True)
class Heading:
    text: Text
    remark: Text = ""
    #: HTML lists the details' headings that have one, as links.
    anchor: str | None = None


@dataclass(frozen=True)
class Paragraph:
    text: Text
    style: Style = ""


@dataclass(frozen=True)
class Facts:
    """Short phrases in a row. Empty ones are left out."""

    phrases: Sequence[Text]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Code:
    """Text that keeps its own lines and is never wrapped, such as a command to be pasted."""

    text: Text


@dataclass(frozen=True)
class Fields:
    """Values under short names."""

    rows: Sequence[tuple[str, Text | Code]]


@dataclass(frozen=True)
class Bar:
    """A cell of a table: a bar from zero, on a scale that holds zero."""

    value: float
    scale: tuple[float, float]
    interval: tuple[float, float] | None = None
    colour: Colour = "blue"


@dataclass(frozen=True)
class Line:
    curve: Curve
    #: For the legend.
    name: str = ""
    colour: Colour = "blue"
    dash: Dash = "solid"
    #: A line without its 95% band is averaged further, so that it does not hide the others.
    band: bool = True


@dataclass(frozen=True)
class Marks:
    """The steps that a chart points at."""

    onset: int | None = None
    end: int | None = None
    warning: int | None = None
    alert: int | None = None
    #: The steps whose rollouts are being read.
    chosen: tuple[int, int] | None = None


@dataclass(frozen=True)
class Chart:
    """Lines against steps. Without a title it is a low strip, to go beside words."""

    lines: Sequence[Line]
    #: Whether the values are shares, to be drawn from zero and in percent.
    share: bool = False
    title: str = ""
    marks: Marks = Marks()
    #: The least that the step axis holds, so that charts can share one.
    span: tuple[int, int] | None = None
    #: The first and the last step of a stretch -> the address of its rollouts.
    link: Callable[[int, int], str] | None = None


Cell: TypeAlias = Text | Bar


@dataclass(frozen=True)
class Table:
    """Where it cannot fit, each row is written as a record."""

    rows: Sequence[Sequence[Cell]]
    header: Sequence[Text] = ()
    #: The columns that are set to the right.
    numbers: Collection[int] = ()
    #: The columns that give way when room is short. A terminal wraps them, unless they are `cut`.
    flexible: Collection[int] = ()
    cut: bool = False


@dataclass(frozen=True)
class Passage:
    """One turn of a rollout, or its prompt. A `gap` stands for turns that are left out."""

    text: str
    #: Who wrote it. Empty for the policy's lone answer.
    speaker: str = ""
    kind: Literal["prompt", "text", "reasoning", "call", "result", "user", "system", "gap"] = "text"
    by_policy: bool = True
    failed: bool = False
    #: The stretches of `text` that are marked, the most telling first, and those that are code.
    marks: Sequence[Span] = ()
    code: Sequence[Span] = ()
    #: HTML shows its start, and opens it on a click.
    folded: bool = False
    anchor: str | None = None


@dataclass(frozen=True)
class Quote:
    """Some turns of one rollout."""

    passages: Sequence[Passage]
    caption: Sequence[Text] = ()
    #: Its id.
    rollout: Styled | None = None
    #: The style of its marks.
    marking: Style = "mark"
    #: What an agent did, move by move.
    outline: Text = ""
    #: The lines that a terminal gives to each turn of the policy's. With None, it keeps its own.
    lines: int | None = None
    #: For HTML, which can open a passage to the whole rollout.
    whole: Fold | None = None


@dataclass(frozen=True)
class Columns:
    """Side by side where there is room, under the turns that they share."""

    blocks: Sequence[Block]
    shared: Sequence[Passage] = ()


@dataclass(frozen=True)
class Entry:
    """One item of a ranked list: a title, its figures beside its curve, and what is known of it."""

    title: Text
    #: A rank or a sign. Without one it is a score, to which a terminal gives one line.
    number: str = ""
    figures: Text = ""
    tags: Sequence[Styled] = ()
    chart: Chart | None = None
    body: Sequence[Block] = ()


@dataclass(frozen=True)
class Fold:
    """Blocks that open on a click. Where nothing can be clicked, a closed one is its summary."""

    summary: Text
    body: Sequence[Block]
    anchor: str | None = None
    open: bool = False


Block: TypeAlias = (
    Banner
    | Heading
    | Paragraph
    | Facts
    | Bullets
    | Code
    | Fields
    | Table
    | Chart
    | Quote
    | Columns
    | Entry
    | Fold
)


@dataclass(frozen=True)
class Page:
    """The first screen is `opening`, `body` and `advice`. Only HTML goes on to the `details`."""

    opening: Sequence[Block]
    body: Sequence[Block] = ()
    #: What to do. It ends a terminal's output, which is where the eye is, and heads an HTML page.
    advice: Sequence[Block] = ()
    details: Callable[[], Iterable[Block]] = tuple

    @property
    def first_screen(self) -> list[Block]:
        return [*self.opening, *self.body, *self.advice]


def pieces(text: Text) -> list[Styled]:
    """Any text as its styled pieces. A name in backticks is `code`, without them."""
    if isinstance(text, Styled):
        return [text] if text.text else []
    if not isinstance(text, str):
        return [piece for part in text for piece in pieces(part)]
    found, done = [], 0
    for name in _QUOTED_OR_CODE.finditer(text):
        if name[1]:
            found += [Styled(text[done : name.start()]), Styled(name[1], "code")]
            done = name.end()
    return pieces([*found, Styled(text[done:])])


def joined(texts: Iterable[Text], separator: str) -> list[Styled]:
    """Those that are not empty, as one text."""
    parts = filter(None, map(pieces, texts))
    return [piece for part in parts for piece in (Styled(separator), *part)][1:]


def divided(text: str, spans: Iterable[Span], style: Style) -> list[Styled]:
    """The text, with a style on some spans. They may overlap, and reach past its ends."""
    found, done = [], 0
    for start, end in sorted(spans):
        start = max(start, done)
        if start < end:
            found += [Styled(text[done:start]), Styled(text[start:end], style)]
            done = end
    return pieces([*found, Styled(text[done:])])
