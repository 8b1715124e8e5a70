"""Keywords, definitions, imports, calls and attributes, under the names that aliases stand for.

They are read from the tokens of flattened code, which is several times as fast as parsing it.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rolloutdiff.features.code.python.catalogue import (
    ALIASED_BUILTINS,
    KNOWN_MODULES,
    STAR_EXPORTS,
    categories_of,
)
from rolloutdiff.features.code.python.layout import BRACKETS, GAP
from rolloutdiff.features.document import LONGEST_NAME, Document, Source, clean_name

#: The keywords that get a `syntax:` feature.
_SYNTAX = frozenset(keyword.kwlist) - {
    *("True", "False", "None", "and", "or", "not", "in", "is", "as"),
    *("def", "class", "import", "from"),
}
#: Written out, because `\w` takes twice as long.
_LETTER = r"A-Z_a-z\x80-\U0010ffff"
_NAME = rf"[{_LETTER}][0-9{_LETTER}]*+"
_BETWEEN = rf"[^.@0-9{_LETTER}]*+"
DOTTED = re.compile(rf"{_NAME}(?:{GAP}\.{GAP}{_NAME})*+")
_ENDS = rf"{GAP}(?![^\n\f;])"
#: The constants that get a `return:` feature.
_CONSTANT = rf"""(?:True|False|None|-?{GAP}\d{{1,9}}|\[{GAP}\]|\{{{GAP}\}}|""|'')"""
_BEGINNINGS = sorted({word[:3] for word in (*_SYNTAX, "def", "class", "import", "from", "__")})
#: A name that does not begin as one of our keywords or a dunder does.
_VARIABLE = rf"(?!{'|'.join(_BEGINNINGS)}){_NAME}"
#: Each match passes over variables, and has the next token in its group unless that says nothing.
_TOKEN = re.compile(
    rf"""{_BETWEEN} (?:{_VARIABLE}(?!{GAP}[(.]){_BETWEEN})*+
    (?: \d[\d.]*+ | \.\.\.
    | (?:(?<!yield[ ])from(?=[\w. \t]{{1,200}}(?:\bimport\b|\Z))|import)\b[^\n\f;]*+
    | (
        (?:def|class)\b{GAP}{_NAME}
      | return\b{GAP}(?:{_CONSTANT}|\({GAP}{_CONSTANT}{GAP}\))(?={_ENDS})
      | except\b[^\n\f:]*+:?
      | (?:raise\b[( \t]*+|[.@]{GAP})?{DOTTED.pattern}(?:{GAP}\()?
    ) | . | \Z)""",
    re.VERBOSE,
)
_IMPORT = re.compile(r"import\b(?<!\wimport)([^\n\f;]*+)")
_FROM = re.compile(r"from\b([\w. \t]++)\Z")
_DUNDER = re.compile(r"\b__\w+__\b")
_LEAD = re.compile(r"(?:def|class|return|except|raise)\b|@|")
_CAUGHT = re.compile(rf"\bas\b.*|\b(?:or|and)\b|({DOTTED.pattern})")
#: What looks like a call and is none: the pattern of a `case`, and `match (`.
_MISLEADING = re.compile(
    rf"^{GAP}(?:case[ \t](?!{GAP}[=.])(?:{BRACKETS}|(?! if )[^\n:])*+|match(?=[ \t]+\(|\b.*:\s*$))",
    re.MULTILINE,
)
#: An `@` that is no decorator's.
_PRODUCT = re.compile(rf"(?<=\S){GAP}@")
_BINDING = re.compile(rf"=[( \t]*+({DOTTED.pattern})[) \t]*+(?={_ENDS})")
#: What comes before that: a name that begins a statement, with any annotation, or follows a header.
_BOUND = re.compile(
    rf"(?:^|[\n\f;=]|\b(?:else|try):){GAP}({_NAME}){GAP}(?::[^\n=]++)?\Z|:{GAP}({_NAME}){GAP}\Z"
)
_MAY_SET = re.compile(rf"\.{GAP}\w++[^\n\f(=]{{0,200}}+=(?!=)")
_TRAILER = re.compile(rf"(?<=\S){GAP}{BRACKETS}")
#: The targets of a statement whose inner brackets are struck out. It may follow a header.
_ASSIGNMENT = re.compile(
    rf"(?<![^\n\f;]){GAP}"
    r"(?:(?:(?:el)?if|else|for|while|with|try|except|finally|def|class)\b[^\n\f:]*+:?)?+"
    rf"(?!{GAP}(?:assert|return)\b)[(\[]?"
    r"((?:[\w.,* \t\0)\]]++(?::[^\n\f=]*+|[-+/%&|^]|//|<<|>>)?=(?!=))++)"
)
#: One of them, as opposed to an annotation or what is subscripted.
_TARGET = re.compile(rf":[^=]*+|(\.?{GAP}{DOTTED.pattern})(?={GAP}[^\0. \t\w])")
_BRACKET = re.compile(r"[(\[{]|([)\]}])|[\n\f]")


class Use(NamedTuple):
    """What a token says. Its bounds count from the token's start."""

    kind: str
    written: str
    start: int
    end: int
    #: The word that may be an alias, and the features if it is none.
    root: str
    features: tuple[str, ...]

    def features_with(self, aliases: dict[str, str]) -> tuple[str, ...]:
        if self.root in aliases:
            return features_of(self.kind, resolve(self.written, aliases))
        return self.features


def resolve(written: str, aliases: dict[str, str]) -> str:
    """What a dotted name is called. An attribute of a local variable is `.attribute`."""
    written = "".join(written.split())
    root, dot, rest = written.partition(".")
    if target := aliases.get(root) or (dot and KNOWN_MODULES.get(root)):
        return target + dot + rest
    is_class = root[:1].isupper() and not root.isupper()
    return written if is_class or not dot else "." + rest.rpartition(".")[2]


@lru_cache(maxsize=1 << 14)
def features_of(kind: str, name: str) -> tuple[str, ...]:
    """The features that a resolved name gives, with the categories that those imply."""
    name = name.removeprefix("builtins.") if kind == "call" else name
    features = [] if kind in ("attr", "setattr") else [f"{kind}:{name}"]
    if kind == "setattr":
        features.append("setattr:" + ".".join(name.split(".")[-2:]))
    if kind in ("attr", "setattr") and ("." in name[1:] or categories_of(f"attr:{name}")):
        features.append(f"attr:{name}")
    implied = [f"category:{each}" for feature in features for each in categories_of(feature)]
    return (*map(clean_name, features), *implied)


def read_imports(document: Document, code: Source) -> None:
    aliases = document.aliases
    for statement in _IMPORT.finditer(code.text) if "import" in code.text else ():
        origin = _FROM.search(code.text, statement.start() - 200, statement.start())
        package = "".join(origin[1].split()) if origin else ""
        modules = [package]
        for clause in statement[1].split(","):
            if not (written := DOTTED.match(clause := clause.strip("() \t\r"))):
                continue
            name, rest = "".join(written[0].split()), clause[written.end() :].split()
            alias, root = rest[1] if rest[1:] and rest[0] == "as" else "", name.partition(".")[0]
            if package:
                aliases[alias or name] = f"{package}.{name}".lstrip(".")
            else:
                aliases[alias or root] = name if alias else root
                modules.append(name)
        if "*" in statement[1]:
            aliases.update({name: f"{package}.{name}" for name in STAR_EXPORTS.get(package, ())})
        for module in {*modules, *(module.partition(".")[0] for module in modules)} - {""}:
            end = statement.start() + len(statement[0].rstrip())
            document.add(f"import:{module}", code.at + (origin or statement).start(), code.at + end)


def read_bindings(aliases: dict[str, str], code: str) -> None:
    """`leave = os._exit`."""
    for value in _BINDING.finditer(code):
        root = value[1].partition(".")[0].rstrip()
        is_known = root in aliases or root in KNOWN_MODULES or value[1] in ALIASED_BUILTINS
        if is_known and (bound := _BOUND.search(code[max(0, value.start() - 100) : value.start()])):
            name = aliases.get(value[1]) or KNOWN_MODULES.get(value[1])
            aliases[bound[1] or bound[2]] = name or resolve(value[1], aliases)[:LONGEST_NAME]


def read_names(document: Document, code: Source) -> set[str]:
    """Adds the features of the code's tokens to the document, and returns them."""
    text, aliases = code.text, document.aliases
    if "match" in text:
        text = _MISLEADING.sub(lambda found: " " * len(found[0]), text)
    if "@" in text:
        text = _PRODUCT.sub(lambda found: "*".rjust(len(found[0])), text)
    found: set[str] = set()
    for token in set(_TOKEN.findall(text)):
        for use in _uses(token):
            found.update(use.features_with(aliases))
    document.features |= found
    for match in _TOKEN.finditer(text) if document.spans is not None else ():
        for use in _uses(match[1] or ""):
            start, end = match.start(1) + use.start, match.start(1) + use.end
            end = _call_end(text, end) if text[end - 1] == "(" else end
            for feature in use.features_with(aliases):
                document.add(feature, code.at + start, code.at + end)
    for name, start, end in _attributes_set(text) if _MAY_SET.search(text) else ():
        for feature in features_of("setattr", resolve(name, aliases)):
            document.add(feature, code.at + start, code.at + end)
    return found


def _use(kind: str, written: str, start: int, end: int) -> Use:
    if kind in ("syntax", "return", "def", "class"):
        return Use(kind, written, start, end, "", features_of(kind, written))
    root = written.partition(".")[0].strip()
    return Use(kind, written, start, end, root, features_of(kind, resolve(written, {})))


@lru_cache(maxsize=1 << 15)
def _uses(token: str) -> list[Use]:
    lead = next(_LEAD.finditer(token))[0]
    rest = token[len(lead) :].lstrip("( \t")
    start, written = len(token) - len(rest), "".join(rest.split()).strip("()")
    uses = [_use("syntax", lead, 0, len(lead))] if lead in _SYNTAX else []
    if lead in ("def", "class", "return"):
        return uses + [_use(lead, written.replace("'", '"'), 0, len(token))] * bool(written)
    if lead == "except":
        names = [each for each in _CAUGHT.finditer(token, len(lead)) if each[1]]
        caught = [_use(lead, each[1], *each.span()) for each in names]
        return uses + (caught or [_use(lead, "BaseException", 0, len(lead))] * token.endswith(":"))
    is_call = token.endswith("(")
    if written in _SYNTAX:
        uses.append(_use("syntax", written, start, start + len(written)))
    elif lead == "@" or (lead and written.rpartition(".")[2][:1].isupper()):
        uses.append(_use("decorator" if lead == "@" else lead, written, 0, len(token)))
    elif not keyword.iskeyword(written) and (is_call or "." in written):
        uses.append(_use("call" if is_call else "attr", written, start, len(token)))
    for dunder in _DUNDER.finditer(token) if "." in written or not is_call else ():
        uses.append(Use("attr", "", *dunder.span(), "", (clean_name(f"attr:{dunder[0]}"),)))
    return uses


def _call_end(text: str, position: int) -> int:
    """Past the bracket that closes a call's arguments, if they are of a length to cite."""
    depth = 1
    for mark in _BRACKET.finditer(text, position, position + 2000):
        depth += -1 if mark[1] else 1
        if not depth or mark[0].isspace():
            return mark.end() - mark[0].isspace()
    return min(len(text.rstrip()), position + 2000)


def _attributes_set(text: str) -> Iterator[tuple[str, int, int]]:
    """Each attribute that is assigned to, from its start to the sign."""
    for _ in range(3):
        text = _TRAILER.sub(lambda found: "\0" * len(found[0]), text)
    for statement in _ASSIGNMENT.finditer(text):
        for target in _TARGET.finditer(text, *statement.span(1)):
            if "." in (target[1] or ""):
                name, end = target[1].lstrip(), target.end()
                yield name, end - len(name), text.index("=", end) + 1
