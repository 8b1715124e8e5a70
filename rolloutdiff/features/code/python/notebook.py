"""What a notebook kernel adds to Python: shell escapes, and cells that are not run as Python."""

from __future__ import annotations

import re
from bisect import bisect_right

from rolloutdiff.features.code.tree import Tree, start_of
from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.languages import language_of_file
from rolloutdiff.features.paths import add_path

_CELL_MAGIC = re.compile(r"\s*+%%(?:bash|sh|writefile(?: -a)? ++(?P<path>\S++))[ \t\r]*+\n")
_SHELL_ESCAPE = re.compile(r"^!(?=[a-z./])[^\n]*+", re.MULTILINE)


def read_cell_magic(document: Document, source: Source) -> bool:
    """Queue the body of a `%%bash` or `%%writefile` cell. False for any other code."""
    magic = _CELL_MAGIC.match(source.text)
    if not magic:
        return False
    body, path = source.cut(magic.end(), len(source.text)), magic["path"]
    if path:
        add_path(document, path, source.at + magic.start(), source.at + magic.end("path"), True)
    document.inner_code.append((body, language_of_file(path, body.text) if path else "shell"))
    return True


def read_shell_escapes(tree: Tree) -> None:
    """Queue the commands of lines such as `!rm tests/a.py`."""
    for line in _SHELL_ESCAPE.finditer(tree.source.text) if "!" in tree.source.text else ():
        strings = tree.nodes["string"]
        before = bisect_right(strings, line.start(), key=start_of)
        if not before or strings[before - 1].end_byte <= line.start():
            tree.document.inner_code.append(
                (tree.source.cut(line.start() + 1, line.end()), "shell")
            )
