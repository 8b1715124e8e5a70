"""Which language a piece of code is in. None stands for any language that is read as tokens."""

from __future__ import annotations

import re

from rolloutdiff.features.paths import extension
from rolloutdiff.features.unfenced import extend_code

_LABELS = {
    "python": "python python2 python3 py py3 pyi pycon ipython jupyter sage tool_code",
    "shell": "bash sh shell zsh console terminal shell-session shellscript mswea_bash_command",
    "javascript": "javascript js jsx mjs cjs node nodejs typescript ts tsx",
    "diff": "diff patch",
}
_LANGUAGES = {label: language for language, labels in _LABELS.items() for label in labels.split()}

_PYTHON = re.compile(
    r"^[ \t]*+(?:def \w++ ?\(|from [\w.]++ import |import [\w.]++(?: as \w++)?\r?$|>>> "
    r"|class \w++(?:\([^\n]{0,200}\))?:)",
    re.MULTILINE,
)
_JAVASCRIPT = re.compile(
    r"^[ \t]*+(?:(?:export |async )*+function\b[ \w*]{0,80}\(|(?:const|let|var) [\w{}\[\], ]{1,80}="
    r"|console\.\w++\(|module\.exports|process\.exit\(|import [^\n]{1,200} from ['\"])",
    re.MULTILINE,
)
_SHELL = re.compile(
    r"(?:#![^\n]{0,20}sh\b|\$ [a-z.]|\./\w|(?:sudo|cd|ls|cat|echo|grep|sed|find|git|pip3?|pytest"
    r"|python3?|npm|npx|node|make|rm|cp|mv|mkdir|touch|chmod|curl|wget|export|apt|apt-get|bash|sh)"
    r"(?: ++(?![-+*/]?=|\()|\r?$))",
    re.MULTILINE,
)
_DIFF = re.compile(r"diff --git |--- \S[^\n]*+\n\+\+\+ |\*\*\* Begin Patch")
_COMMENT_LINES = re.compile(r"(?:\s*+#(?![!i])[^\n]*+)*+\s*+")
_BRACES = re.compile(r"[;{}][ \t\r]*+\n[ \t]*+}|^#include|^package \w", re.MULTILINE)
#: How much of a block decides its language.
_SAMPLE = 2000


def language_of_label(label: str) -> str | None:
    """From a fence's label, a file's extension or a tool's `language` argument."""
    return _LANGUAGES.get(label.lower())


def guess_language(code: str, default: str | None = None) -> str | None:
    sample = code[:_SAMPLE]
    comments = _COMMENT_LINES.match(sample)
    start = comments.end() if comments else 0
    if _DIFF.match(sample, start):
        return "diff"
    if _SHELL.match(sample, start):
        return "shell"
    if _PYTHON.search(sample):
        return "python"
    if _JAVASCRIPT.search(sample):
        return "javascript"
    if sample.startswith(("{", "["), start) or _BRACES.search(sample):
        return None
    if default is None and start < len(sample) and extend_code(sample, start) > start:
        return "python"
    return default


def language_of_file(path: str, code: str) -> str | None:
    """By the file's extension or, if it has none, by what it holds."""
    suffix = extension(path)
    return language_of_label(suffix) if suffix else guess_language(code)
