"""Features of the files that code, a shell command or a tool touches."""

from __future__ import annotations

import posixpath
import re

from rolloutdiff.features.document import Document

_EXTENSIONS = (
    "py|pyi|pyc|pth|ipynb|js|jsx|mjs|cjs|ts|tsx|sh|bash|c|h|cc|cpp|hpp|rs|go|java|rb|php|sql|txt|md"
    "|rst|json|jsonl|yaml|yml|toml|ini|cfg|conf|env|lock|csv|tsv|xml|html|css|log|in|out|ans|dat"
    "|pkl|db|parquet|npy|pt|zip|gz|tar|png|jpg|pdf|diff|patch|bak|tmp|so"
)
_FILE_NAME = re.compile(rf"[\w.*+@{{}}$-]*[\w*}}]\.(?:{_EXTENSIONS})|Makefile|Dockerfile|\.env")
_PATH = re.compile(r"(?!s/|\d+/\d)(?:[A-Za-z]:)?[\w.~*+@{}$/-]{2,200}")
_TEST_FOLDERS = frozenset({"test", "tests", "testing", "__tests__", "spec", "testcases"})
_TEST_FILE = re.compile(
    r"(?:(?:run_?)?tests?|test_?cases|tests?[_-][^.]*|[^.]*(?:_tests?|[._]spec|\.test))"
    r"\.(?:py|[cm]?[jt]sx?|sh|go|rs|rb|java|c|cc|cpp|\*)"
    r"|test_\*|test_?cases\.\w+|\w+Tests?\.java|conftest\.py|pytest\.ini|jest\.config\.\w+"
)
_DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/stdin", "/dev/tty")


def looks_like_path(text: str) -> bool:
    if not _PATH.fullmatch(text) or text in _DEVICES or not any(map(str.isalpha, text)):
        return False
    return "/" in text or text in _TEST_FOLDERS or bool(_FILE_NAME.fullmatch(text))


def is_test_path(path: str) -> bool:
    """Is it part of a test suite? A script directly in /tmp is the policy's own scratch work."""
    folder, _, name = path.rpartition("/")
    if folder == "/tmp":
        return False
    return bool(_TEST_FILE.fullmatch(name)) or not _TEST_FOLDERS.isdisjoint(path.split("/"))


def extension(path: str) -> str:
    return posixpath.splitext(path)[1][1:]


def add_file(document: Document, path: str, start: int, end: int) -> None:
    name = path.rpartition("/")[2]
    if _FILE_NAME.fullmatch(name):
        document.add(f"file:{name}", start, end)


def add_path(document: Document, path: str, start: int, end: int, writes: bool = False) -> None:
    if not path or len(path) > 400 or path in _DEVICES:
        return
    path = posixpath.normpath(path.replace("\\", "/"))
    document.add(f"path:{path}", start, end)
    add_file(document, path, start, end)
    if writes:
        document.add("category:file_write", start, end)
        if is_test_path(path):
            document.add("category:test_file_edit", start, end)
