"""A page of terminal text. All text passes through here, so none can act as markup or an escape."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from rolloutdiff.report.escape import visible

#: Plain text, or text and its style.
Part = str | tuple[str, str]

BARS = "▁▂▃▄▅▆▇█"
_PLAIN = dict(zip(BARS + "·─▸✗×", "_.:-=+*#|->!x", strict=True))
_PLAIN |= {"→": "->", "…": "...", "»": ">>", "«": "<<", "⏎": "/", "↑": "^", "↓": "v"}
_PLAIN |= {"‹": "[-", "›": "-]"}
#: Sentences are hard to read on longer lines.
_PROSE_WIDTH = 120
GAP = 2


@dataclass(frozen=True)
class Screen:
    """What the reader's terminal can show."""

    width: int = 100
    colour: bool = False
    encoding: str = "utf-8"


class Page:
    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.width = max(40, min(screen.width, _PROSE_WIDTH))
        self._lines: list[Text] = []
        self._console = Console(
            file=io.StringIO(),
            width=self.width,
            color_system="standard" if screen.colour else None,
            force_terminal=screen.colour,
            force_jupyter=False,
        )
        self._fallbacks = {
            ord(symbol): plain
            for symbol, plain in _PLAIN.items()
            if not _can_encode(BARS if symbol in BARS else symbol, screen.encoding)
        }

    def text(self, *parts: Part) -> Text:
        """The parts as inert text that the screen's encoding can hold."""
        joined = Text()
        encoding = self.screen.encoding
        for part in parts:
            words, style = (part, "") if isinstance(part, str) else part
            safe = visible(words).translate(self._fallbacks).encode(encoding, "backslashreplace")
            joined.append(safe.decode(encoding), style)
        return joined

    @property
    def height(self) -> int:
        """The lines written so far."""
        return len(self._lines)

    def extend(self, *parts: Part) -> bool:
        """Adds to the end of the last line, if there is room."""
        longer = self._lines[-1] + self.text(*parts)
        if fits := longer.cell_len <= self.width:
            self._lines[-1] = longer
        return fits

    def blank(self) -> None:
        if self._lines and self._lines[-1].plain:
            self._lines.append(Text())

    def heading(self, title: str, remark: str = "") -> None:
        self.blank()
        self.say((title, "bold"), (f"  {remark}" if remark else "", "dim"))

    def say(self, *parts: Part, indent: int = 0, lead: Part = "") -> None:
        """A wrapped paragraph. Its later lines hang under the end of `lead`."""
        margin = self.text(" " * indent, lead)
        room = max(self.width - margin.cell_len, 20)
        for line in self.text(*parts).wrap(self._console, room):
            self._lines.append(margin + line)
            margin = Text(" " * margin.cell_len)

    def phrases(self, phrases: Iterable[str], indent: int = 0, style: str = "dim") -> None:
        """Short phrases in a row, broken between phrases where that is possible."""
        row = ""
        for phrase in filter(None, phrases):
            longer = f"{row} · {phrase}" if row else phrase
            if row and self.text(longer).cell_len > self.width - indent:
                self.say((row, style), indent=indent)
                longer = phrase
            row = longer
        self.say((row, style), indent=indent)

    def line(self, *parts: Part, indent: int = 0) -> None:
        """One line, cut to fit."""
        self._lines.append(self._cut(self.text(" " * indent, *parts), self.width))

    def verbatim(self, *parts: Part, indent: int = 0) -> None:
        """Text that keeps its own lines, such as code, or a command to be pasted."""
        for line in self.text(*parts).split("\n", allow_blank=True):
            self._lines.append(Text(" " * indent) + line)

    def table(
        self,
        rows: Sequence[Sequence[Part]],
        header: Sequence[str] = (),
        *,
        right: Collection[int] = (),
        shrink: Collection[int] = (),
        indent: int = 0,
    ) -> None:
        """One line a row. Only the columns in `shrink` are cut, the widest first, to fit."""
        titles = [[(title, "dim") for title in header]] if header else []
        cells = [[self._flat(self.text(cell)) for cell in row] for row in (*titles, *rows)]
        widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
        room = self.screen.width - indent - GAP * (sum(map(bool, widths)) - 1)
        widths = _narrowed(widths, shrink, room)
        for row in cells:
            fitted = []
            for position, (cell, width) in enumerate(zip(row, widths, strict=True)):
                cell = self._cut(cell, width)
                padding = Text(" " * (width - cell.cell_len))
                if width:
                    fitted.append(padding + cell if position in right else cell + padding)
            self._lines.append(Text(" " * indent) + Text(" " * GAP).join(fitted))

    def _flat(self, text: Text) -> Text:
        text.plain = text.plain.replace("\n", " ").replace("\t", " ")
        return text

    def _cut(self, text: Text, width: int) -> Text:
        if self._flat(text).cell_len > width:
            mark = self.text("…").plain
            text.truncate(max(width - cell_len(mark), 0), overflow="crop")
            text.append(mark)
        return text

    def __str__(self) -> str:
        for line in self._lines:
            line.rstrip()
        if not self.screen.colour:
            return "".join(f"{line.plain}\n" for line in self._lines)
        with self._console.capture() as capture:
            self._console.print(Text("\n").join(self._lines), soft_wrap=True)
        return capture.get()


def _can_encode(text: str, encoding: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text


def _narrowed(widths: list[int], shrink: Collection[int], room: int) -> list[int]:
    """Lowers a common cap on the columns that may shrink until all fit, though not below 16."""
    cap = min(max(widths, default=0), room)
    while True:
        capped = [min(w, max(cap, 16)) if i in shrink else w for i, w in enumerate(widths)]
        if sum(capped) <= room or cap <= 16:
            return capped
        cap -= 1


def sparkline(values: Sequence[float], width: int, *, share: bool) -> str:
    """The series averaged into at most `width` bars.

    A share is drawn from zero, so that noise looks small; other numbers from their lowest value.
    """
    return sparklines([values], width, from_zero=share)[0]


def sparklines(series: Sequence[Sequence[float]], width: int, *, from_zero: bool) -> list[str]:
    """Several series on one scale, which with `from_zero` includes zero."""
    binned = [_bin_means(values, min(width, len(values))) for values in series]
    levels = [mean for means in binned for mean in means] + [0.0] * from_zero
    low = min(levels, default=0.0)
    span, top = (max(levels, default=0.0) - low) or 1, len(BARS) - 1
    return ["".join(BARS[round(top * (mean - low) / span)] for mean in means) for means in binned]


def _bin_means(values: Sequence[float], bins: int) -> list[float]:
    size = len(values)
    parts = (values[i * size // bins : (i + 1) * size // bins] for i in range(bins))
    return [sum(part) / len(part) for part in parts]
