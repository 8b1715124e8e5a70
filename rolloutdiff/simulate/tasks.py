"""The parts of a template problem: take some items, keep some, change them, combine them."""

from __future__ import annotations

from typing import NamedTuple


class Inputs(NamedTuple):
    """Where a problem's items come from. `{a}` stands for the function's argument."""

    topic: str
    item: str
    words: str
    arguments: str
    code: str
    imports: str = ""


class Operation(NamedTuple):
    """`{x}` stands for one item, `{xs}` for all of them, and `{k}` for the problem's constant."""

    name: str
    words: str
    code: str
    imports: str = ""


# fmt: off
SOURCES = [
    Inputs("lists", "int", "the numbers in a list", "nums numbers lst", "{a}"),
    Inputs("lists", "int", "every second entry of an array", "arr array seq", "{a}[::2]"),
    Inputs("lists", "int", "the gaps between neighbouring readings", "readings series",
           "[b - a for a, b in zip({a}, {a}[1:])]"),
    Inputs("lists", "int", "the running totals of a ledger", "ledger amounts",
           "accumulate({a})", "from itertools import accumulate"),
    Inputs("numbers", "int", "the digits of an integer", "n num", "map(int, str(abs({a})))"),
    Inputs("numbers", "int", "the divisors of a positive integer", "n number",
           "[d for d in range(1, {a} + 1) if {a} % d == 0]"),
    Inputs("numbers", "int", "the whole numbers below a limit", "limit bound", "range({a})"),
    Inputs("matrices", "int", "the diagonal of a square matrix", "matrix grid",
           "[{a}[i][i] for i in range(len({a}))]"),
    Inputs("matrices", "int", "the column sums of a table", "table rows", "map(sum, zip(*{a}))"),
    Inputs("matrices", "int", "the cells of a board", "board cells",
           "chain.from_iterable({a})", "from itertools import chain"),
    Inputs("dicts", "int", "the prices in a catalogue", "catalogue prices", "{a}.values()"),
    Inputs("dicts", "int", "the quantities in a list of orders", "orders records",
           "[order.get('quantity', 0) for order in {a}]"),
    Inputs("dicts", "str", "the keys of a settings dictionary", "settings config", "{a}.keys()"),
    Inputs("dicts", "str", "the user names in a JSON document", "document payload",
           "json.loads({a})['users']", "import json"),
    Inputs("strings", "str", "the words of a sentence", "sentence text s", "{a}.split()"),
    Inputs("strings", "str", "the fields of a comma-separated line", "line row",
           "[field.strip() for field in {a}.split(',')]"),
    Inputs("strings", "str", "the parts of a snake_case identifier", "name identifier",
           "{a}.split('_')"),
    Inputs("regex", "int", "the integers that appear in a log message", "message log",
           "map(int, re.findall(r'-?\\d+', {a}))", "import re"),
    Inputs("regex", "str", "the hashtags in a post", "post text",
           "re.findall(r'#(\\w+)', {a})", "import re"),
    Inputs("files", "str", "the lines of a text file", "path filename",
           "Path({a}).read_text().splitlines()", "from pathlib import Path"),
    Inputs("files", "str", "the file names in a folder", "folder directory",
           "sorted(os.listdir({a}))", "import os"),
    Inputs("files", "int", "the sizes of some files", "paths files",
           "map(os.path.getsize, {a})", "import os"),
]

FILTERS = {
    "int": [
        Operation("even", "are even", "{x} % 2 == 0"),
        Operation("odd", "are odd", "{x} % 2 == 1"),
        Operation("positive", "are positive", "{x} > 0"),
        Operation("large", "exceed {k}", "{x} > {k}"),
        Operation("small", "are at most {k}", "{x} <= {k}"),
        Operation("multiple", "are multiples of {k}", "{x} % {k} == 0"),
        Operation("square", "are perfect squares",
                  "{x} >= 0 and math.isqrt({x}) ** 2 == {x}", "import math"),
        Operation("coprime", "share no factor with {k}", "math.gcd({x}, {k}) == 1", "import math"),
        Operation("prime", "are prime", "{x} > 1 and all({x} % p for p in range(2, {x}))"),
        Operation("binary", "are powers of two", "{x} > 0 and {x} & ({x} - 1) == 0"),
    ],
    "str": [
        Operation("long", "have more than {k} characters", "len({x}) > {k}"),
        Operation("short", "have fewer than {k} characters", "len({x}) < {k}"),
        Operation("palindrome", "read the same backwards", "{x} == {x}[::-1]"),
        Operation("title", "start with a capital letter", "{x}[:1].isupper()"),
        Operation("alpha", "hold only letters", "{x}.isalpha()"),
        Operation("digit", "contain a digit", "any(c.isdigit() for c in {x})"),
        Operation("vowel", "begin with a vowel", "{x}.lower().startswith(tuple('aeiou'))"),
        Operation("plural", "end in the letter s", "{x}.endswith('s')"),
    ],
}

#: Each gives a number, so that any reduction can follow it.
CHANGES = {
    "int": [
        Operation("squares", "square each", "{x} ** 2"),
        Operation("cubes", "cube each", "pow({x}, 3)"),
        Operation("scaled", "multiply each by {k}", "{x} * {k}"),
        Operation("remainders", "take each modulo {k}", "{x} % {k}"),
        Operation("distances", "measure how far each is from {k}", "abs({x} - {k})"),
        Operation("halves", "halve each, rounding down", "{x} // 2"),
        Operation("bits", "count the set bits of each", "bin({x}).count('1')"),
    ],
    "str": [
        Operation("lengths", "take the length of each", "len({x})"),
        Operation("vowels", "count the vowels in each", "sum(c in 'aeiou' for c in {x})"),
        Operation("letters", "count the distinct characters in each", "len(set({x}))"),
        Operation("codes", "add up the code points of each", "sum(map(ord, {x}))"),
        Operation("offsets", "find where the letter e first occurs in each", "{x}.find('e')"),
    ],
}

REDUCTIONS = [
    Operation("sum", "their sum", "sum({xs})"),
    Operation("max", "the largest, or 0 if there is none", "max({xs}, default=0)"),
    Operation("min", "the smallest, or 0 if there is none", "min({xs}, default=0)"),
    Operation("mean", "their average", "sum({xs}) / max(len({xs}), 1)"),
    Operation("product", "their product", "math.prod({xs})", "import math"),
    Operation("sorted", "them in descending order", "sorted({xs}, reverse=True)"),
    Operation("distinct", "how many different results there are", "len(set({xs}))"),
    Operation("top", "the {k} largest", "heapq.nlargest({k}, {xs})", "import heapq"),
    Operation("tally", "how often each result occurs", "dict(Counter({xs}))",
              "from collections import Counter"),
    Operation("joined", "them joined by dashes", "'-'.join(map(str, {xs}))"),
]
# fmt: on
