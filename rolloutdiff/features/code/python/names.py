"""Definitions, imports, calls and keywords, from the tokens of masked code.

Python's grammar lets each of them be told from its own tokens and the next one. A *site* is that
stretch of text, such as `os._exit(` or `def run_tests(`. Sites recur even when blocks do not, so
each is worked out once.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from rolloutdiff.features.code.python.catalogue import (
    ALIASED_BUILTINS,
    KNOWN_MODULES,
    STAR_EXPORTS,
    categories_of,
    with_categories,
)
from rolloutdiff.features.document import Document, clean_name

_NAME = r"[^\W\d]\w*+"
DOTTED = rf"{_NAME}(?:\.{_NAME})*+"
_SYNTAX = (
    "if|elif|else|for|while|try|finally|with|assert|global|nonlocal|del|lambda|yield|await|async"
    "|pass|break|continue"
)
_IMPORT = (
    r"from[ \t]++[\w.]++[ \t]++import\b[ \t]*+(?:\([\w\s,]*+\)?|(?:[\w \t,*]|\\\r?\n)*+)"
    r"|import[ \t]++[\w. \t,]++"
)
_ASSIGNS = r"[ \t]*+(?:[-+*/%|&^]|//|\*\*|<<|>>)?=(?!=)"


def _compile_sites(name: str, gap: str, flag: re.RegexFlag) -> re.Pattern[str]:
    """The group is a site. The rest passes over the words and punctuation that follow it."""
    dotted = rf"{name}(?:\.{name})*+"
    return re.compile(
        rf"""(?:(
            (?:{_SYNTAX})\b
          | def[ \t]++{name}\(? | class[ \t]++{name}\(?
          | return\b(?:[ \t]++(?:True|False|None|-?\d{{1,9}}+|\[\]|\{{\}}|""|'')
                       (?=[ \t\r]*+(?:[\n;]|\Z)))?
          | raise\b(?:[ \t]++{dotted}\(?)?
          | except\b(?:\*?[\w \t.,()]{{0,200}}+:)?
          | {_IMPORT}
          | {name}(?:\( | [ ]\( | \.{dotted}(?:[ ]?\(|{_ASSIGNS}|) | (?<=__))
          | \.{dotted}(?:[ ]?\(|{_ASSIGNS}|)
          | @(?<!\S@){dotted}\(?
        ) | \w++ | .) {gap}
        (?:(?!{_SYNTAX}|def|class|return|raise|except|from|import|__)
           {name}(?![.(]|[ ]\(){gap})*+""",
        re.VERBOSE | re.DOTALL | flag,
    )


#: By whether the code is ASCII, for which plain ranges of characters are much faster.
_SITES = (
    _compile_sites(_NAME, r"[^\w.@]*+", re.UNICODE),
    _compile_sites("[a-zA-Z_][a-zA-Z0-9_]*+", "[^a-zA-Z_.@]*+", re.ASCII),
)
_IMPORTS = re.compile(_IMPORT)
_ASSIGNMENT = re.compile(r"= ?([a-zA-Z_][a-zA-Z0-9_.]*+)[ \t\r]*+(?![^\n;])")
_TARGET = re.compile(rf"(?:^|[\n;])[ \t]*+({_NAME})[ \t]*+(?::[ \w.]++)?\Z")
_ASSIGNED_IMPORT = re.compile(
    rf"""= ?(?:__import__|(?:importlib\.)?import_module)\(["']({DOTTED})["']\)((?:\.{DOTTED})?)"""
    r"[ \t\r]*+(?![^\n;#])"
)
_PARTS = re.compile(rf"(@?)(\.?{DOTTED})[ \t]*+(.*)", re.DOTALL)
_ROOT = re.compile(r"(?:@|raise\s++|except\W++)?(\w*+)")
_DOTTED = re.compile(DOTTED)
_BRACKET = re.compile(r"[()\n]")
_KEYWORDS = frozenset(keyword.kwlist)
_LONGEST_SITE = 2000
_LONGEST_SPAN = 120


def read_names(document: Document, masked: str, at: int) -> dict[str, tuple[str, ...]]:
    """Add the features of every site in the code. Return them, by the site's text."""
    aliases = document.aliases
    find_aliases(masked, aliases)
    sites = set(_SITES[masked.isascii()].findall(masked))
    if aliases or len(masked) > _LONGEST_SITE:
        found = {site: site_features(site, aliases) for site in sites}
    else:
        found = dict(zip(sites, map(_features, sites), strict=True))
    document.features.update(*found.values())
    if document.spans is not None:
        for start, end, features in find_sites(masked, aliases):
            for feature in features:
                document.add(feature, at + start, at + _close_span(masked, end))
    return found


def find_sites(
    masked: str, aliases: Mapping[str, str]
) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    for match in _SITES[masked.isascii()].finditer(masked):
        if match[1] and (features := site_features(match[1], aliases)):
            yield match.start(), match.start() + len(match[1].rstrip()), features


def _close_span(masked: str, end: int) -> int:
    """Take in a call's arguments, if they are short and on the same line."""
    depth = 1
    if masked[end - 1] == "(":
        for bracket in _BRACKET.finditer(masked, end, end + _LONGEST_SPAN):
            if bracket[0] == "\n":
                break
            depth += 1 if bracket[0] == "(" else -1
            if not depth:
                return bracket.end()
    return end


def find_aliases(masked: str, aliases: dict[str, str]) -> None:
    """Record what imports bind, and assignments such as `leave = os._exit`."""
    if "import" in masked:
        for statement in _IMPORTS.finditer(masked):
            before = masked[statement.start() - 1 : statement.start()]
            if not before.isalnum() and before != "_":
                aliases.update(_parse_import(statement[0][:_LONGEST_SITE])[1])
    for assignment in _ASSIGNMENT.finditer(masked):
        root = assignment[1].partition(".")[0]
        if root in aliases or root in KNOWN_MODULES or assignment[1] in ALIASED_BUILTINS:
            start = assignment.start()
            if target := _TARGET.search(masked, max(0, start - 80), start):
                aliases[target[1]] = resolve(assignment[1], aliases)[:_LONGEST_SPAN]


def find_module_aliases(code: str, masked: str, aliases: dict[str, str]) -> None:
    """Record assignments such as `system = __import__("os")`, whose module the mask hides."""
    if "__import__" in masked or "import_module" in masked:
        for assignment in _ASSIGNED_IMPORT.finditer(code):
            start = assignment.start()
            if masked[start] == "=" and (
                target := _TARGET.search(masked, max(0, start - 80), start)
            ):
                aliases[target[1]] = (assignment[1] + assignment[2])[:_LONGEST_SPAN]


@lru_cache(maxsize=1024)
def _parse_import(statement: str) -> tuple[list[str], dict[str, str]]:
    """The modules that a statement imports, and the names that it binds."""
    words = re.findall(r"[\w.*]+|,", statement)
    package = words[1] if words[0] == "from" and len(words) > 1 else None
    modules = [package] if package else []
    bound = {}
    for clause in " ".join(words[3 if package else 1 :]).split(","):
        name, *rest = clause.split() or [""]
        alias = rest[1] if len(rest) > 1 and rest[0] == "as" else None
        if package and name == "*":
            bound.update({name: f"{package}.{name}" for name in STAR_EXPORTS.get(package, ())})
        elif package and name:
            bound[alias or name] = f"{package}.{name}".lstrip(".")
        elif name:
            modules.append(name)
            root = name.partition(".")[0]
            bound[alias or root] = name if alias else root
    return modules, bound


def resolve(dotted: str, aliases: Mapping[str, str]) -> str:
    """A name with its alias replaced. An attribute of a local variable becomes `.attribute`."""
    return _resolve(dotted, aliases.get(dotted.partition(".")[0]))


def _resolve(dotted: str, target: str | None) -> str:
    root, dot, rest = dotted.partition(".")
    target = target or (KNOWN_MODULES.get(root) if dot else None)
    if target:
        return target + dot + rest
    is_class = root[:1].isupper() and not root.isupper()
    return dotted if is_class or not dot else "." + dotted.rpartition(".")[2]


def site_features(site: str, aliases: Mapping[str, str]) -> tuple[str, ...]:
    site = site[:_LONGEST_SITE]
    target = aliases.get(_root(site))
    return _features(site, target) if target else _features(site)


@lru_cache(maxsize=1 << 14)
def _root(site: str) -> str:
    match = _ROOT.match(site)
    return match[1] if match else ""


@lru_cache(maxsize=1 << 14)
def _features(site: str, target: str | None = None) -> tuple[str, ...]:
    """`target` is what the site's first name is an alias of."""
    parts = _PARTS.match(site)
    if not parts:
        return ()
    decorates, name, rest = parts.groups()
    if name in _KEYWORDS and not decorates:
        features = _statement_features(name, rest, site, target)
    else:
        features = name_features(name, target, "@" if decorates else rest)
    return tuple(with_categories([clean_name(feature) for feature in features]))


def _statement_features(word: str, rest: str, site: str, target: str | None) -> list[str]:
    if word in ("def", "class"):
        name = rest.rstrip("(")
        return [f"{word}:{name}"] if name else []
    if word in ("from", "import"):
        modules = _parse_import(site)[0] if rest.strip("( ") else []
        roots = [module.partition(".")[0] for module in modules]
        return [f"import:{module}" for module in modules + roots if module]
    if word not in ("return", "raise", "except") and rest:  # such as `not (`
        return []
    features = [f"syntax:{word}"]
    if word == "return" and rest:
        features.append("return:" + rest.replace("'", '"'))
    elif word == "raise" and rest:
        name = rest.rstrip("(")
        if name.rpartition(".")[2][:1].isupper():
            features.append(f"raise:{_resolve(name, target)}")
        elif name != rest:
            features += name_features(name, target, "(")
    elif word == "except" and rest:
        names = _DOTTED.findall(re.split(r"\bas\b", rest)[0]) or ["BaseException"]
        features.append(f"except:{_resolve(names[0], target)}")
        features += [f"except:{_resolve(name, None)}" for name in names[1:]]
    return features


def name_features(written: str, target: str | None, follows: str) -> list[str]:
    """`follows` is `(` for a call, `@` for a decorator, an assignment's operator, or nothing."""
    name = _resolve(written, target)
    dunders = [part for part in written.split(".") if part.startswith("__") and part.endswith("__")]
    features = [f"attr:{dunder}" for dunder in dunders if dunder != name or not follows]
    if follows == "(":
        return [*features, "call:" + name.removeprefix("builtins.")]
    if follows == "@":
        return [*features, f"decorator:{name}"]
    if follows:
        features.append("setattr:" + ".".join(name.split(".")[-2:]))
    if "." in name[1:] or categories_of(f"attr:{name}"):
        features.append(f"attr:{name}")
    return features
