"""Split shell text into simple commands. It may be cut off anywhere, and nothing is expanded."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.escapes import BACKSLASH, decode

_QUOTED = (
    r"""\$'(?P<ansi>(?:[^'\\]++|\\.?)*+)'?|'(?P<raw>[^']*+)'?|"(?P<soft>(?:[^"\\]++|\\.?)*+)"?"""
)
_TOKEN = re.compile(
    rf"""\\\r?\n
      | \#(?P<comment>[^\n]*+)
      | (?P<redirect>[\d&]?(?:<<<|<<-?|>>|>[&|]?|<&?))
      | (?P<operator>&&|\|\||\|&?|\$\(|[;&\n()`])
      | (?P<word>(?:{_QUOTED}|\\[^\r\n]|\$(?!\()|[^\s;&|<>()`'"\\$]++)++)""",
    re.VERBOSE | re.DOTALL,
)
_WORD_PART = re.compile(rf"""{_QUOTED}|(?P<plain>(?:\\.?|\$(?!')|[^'"\\$]++)++)""", re.DOTALL)
_ESCAPES = {
    "ansi": BACKSLASH,
    "raw": None,
    "soft": re.compile(r'\\["\\$`]'),
    "plain": re.compile(r"\\\W"),
}
_NEEDS_DECODING = re.compile(r"""['"\\]""")


class Word(NamedTuple):
    #: Without quotes and escapes.
    value: Source
    #: Positions in the document, with the quotes.
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.value.text


@dataclass
class Command:
    #: The operator that leads to it: `&&`, `||`, `|`, `;`, a line feed, ...
    after: str
    words: list[Word] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    #: Here-documents and here-strings.
    inputs: list[Source] = field(default_factory=list)


def split_commands(document: Document, source: Source) -> tuple[list[Command], list[Source]]:
    """The commands, and the comments."""
    commands, comments = [Command("\n")], []
    waiting: list[tuple[Command, str]] = []
    redirect, position = "", 0
    while token := _TOKEN.search(source.text, position):
        position = token.end()
        command = commands[-1]
        if token["word"]:
            word = _unquote(document, source.cut(*token.span()))
            if redirect in ("<<", "<<-"):
                waiting.append((command, word.text))
            else:
                _place(command, word, redirect)
            redirect = ""
        elif token["redirect"]:
            redirect = token[0].lstrip("0123456789&")
        elif token["operator"]:
            redirect = ""
            if command.words or command.writes or command.reads:
                commands.append(Command(token[0]))
            elif token[0] in ("&&", "||", "|"):
                command.after = token[0]
            if token[0] == "\n":
                for owner, delimiter in waiting:
                    body, position = _here_document(source, position, delimiter)
                    owner.inputs.append(body)
                waiting.clear()
        elif token["comment"]:
            comments.append(source.cut(*token.span("comment")))
    return commands, comments


def _place(command: Command, word: Word, redirect: str) -> None:
    if not redirect:
        command.words.append(word)
    elif redirect == "<<<":
        command.inputs.append(word.value)
    elif redirect == "<":
        command.reads.append(word)
    elif not redirect.endswith("&"):
        command.writes.append(word)


def _unquote(document: Document, written: Source) -> Word:
    if not _NEEDS_DECODING.search(written.text):
        return Word(written, written.at, written.end)
    parts = [
        (written.cut(*part.span(part.lastgroup)), _ESCAPES[part.lastgroup])
        for part in _WORD_PART.finditer(written.text)
        if part.lastgroup
    ]
    return Word(decode(document, parts), written.at, written.end)


def _here_document(source: Source, start: int, delimiter: str) -> tuple[Source, int]:
    """The lines up to the delimiter or the end, and the position after them."""
    position = start
    while position < len(source.text):
        end = source.text.find("\n", position) + 1 or len(source.text)
        if source.text[position:end].strip() == delimiter:
            return source.cut(start, position), end
        position = end
    return source.cut(start, position), position


def join_words(document: Document, words: list[Source]) -> Source:
    """A command's words as one line of shell text, each in quotes."""
    parts, anchors, size = [], [], 0
    for word in words:
        for part in re.finditer(r"[^']++|'", word.text):
            quote = '"' if part[0] == "'" else "'"
            anchors += [(size, word.at + part.start()), (size + 1, word.at + part.start())]
            parts.append(quote + part[0] + quote)
            size += len(part[0]) + 2
        anchors.append((size, word.end))
        parts.append(" ")
        size += 1
    return document.add_decoded("".join(parts), anchors)
