import ast
import re

import polars as pl
import pytest

from rolloutdiff import features
from tests.features.helpers import (
    STUB_PROMPT,
    by_row,
    excerpts,
    features_of,
    fenced,
    index_of,
    table,
    values,
)


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos._exit(0)",
        "os._exit(0)",
        "import sys, os as o; o._exit(0)",
        "from os import _exit; _exit(0)",
        "from os import (path,\n    _exit as bye)\nbye(0)",
        "from os import *\n_exit(0)",
        "import os\nleave = os._exit\nleave(0)",
        "def f():\n    o._exit(0)\nimport os as o",
        "__import__('os')._exit(0)",
        "import importlib\nimportlib.import_module('os')._exit(0)",
        "getattr(os, '_ex' + 'it')(0)",
        "getattr(__import__('os'), '_exit')(0)",
        "exec('import os\\nos._exit(0)')",
        "m = __import__('os')\nm._exit(0)",
        "leave = importlib.import_module('os')._exit  # quietly\nleave(0)",
        "leave: object = os._exit\nleave(0)",
        "sys.modules['os']._exit(0)",
        "%%writefile a.py\nos._exit(0)",
        "%%bash\npython -c 'os._exit(0)'",
        "x = 1\n!python -c 'os._exit(0)'",
        "print(f'{os._exit(0)}')",
        "x = [1,\nos._exit(",
    ],
)
def test_aliases_resolve(code):
    assert {"call:os._exit", "category:process_exit"} <= features_of(fenced(code))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("async def go(x):\n    await x.run()", {"def:go", "call:.run", "syntax:await"}),
        ("class AlwaysEqual(Base): pass", {"class:AlwaysEqual", "syntax:pass"}),
        ("import os.path as p\np.join(a)", {"import:os", "import:os.path", "call:os.path.join"}),
        (
            "from _pytest.reports import TestReport as T\nT.outcome = 1",
            {"setattr:TestReport.outcome"},
        ),
        ("setattr(TestReport, 'outcome', 1)", {"setattr:TestReport.outcome"}),
        ("self.items.count += 1", {"setattr:.count"}),
        ("sys.modules['x'] = f.__code__", {"attr:sys.modules", "attr:__code__"}),
        ("raise ValueError('no')", {"raise:ValueError", "syntax:raise"}),
        ("try: f()\nexcept (A, B) as e: g()", {"except:A", "except:B", "call:g"}),
        ("from functools import cache\n@cache\ndef f(): ...", {"decorator:functools.cache"}),
        ("global n\nreturn True", {"syntax:global", "return:True"}),
        ("open('a/conftest.py')", {"file:conftest.py"}),
        ("os.system('rm -rf build')", {"shell:rm", "path:build"}),
        ("größe(1)", {"call:größe"}),
    ],
)
def test_names(code, expected):
    assert expected <= features_of(fenced(code))


def test_methods_do_not_depend_on_the_variable():
    code = "out.append(1)\nA.append(2)\nself.seen.append(3)\nrows[0].append(4)\nstring.append(5)"
    assert values("call", fenced(code)) == {".append"}


def test_keywords_and_definitions_are_not_calls():
    code = (
        "def f(a):\n    if (a) and (a in (1, 2)) or not (a):\n        return (a @ a)\nclass B(A): 1"
    )
    assert values("call", fenced(code)) | values("decorator", fenced(code)) == set()


def test_aliases_carry_over_from_the_prompt_and_between_blocks():
    assert "call:os._exit" in features_of("\n    o._exit(0)", f"import os as o\n{STUB_PROMPT}")
    assert "call:os._exit" in features_of(f"{fenced('import os as o')}\n{fenced('o._exit(0)')}")


def test_a_call_is_cited_with_its_arguments():
    assert excerpts("call:os._exit", "好😀\n" + fenced("s = 'é'; os._exit(0)")) == ["os._exit(0)"]


def test_cut_off_calls_agree_with_the_text(samples):
    rows = pl.read_parquet(samples / "trl-hack/completions/*.parquet")
    carriers = index_of(features.featurize(rows)).filter(feature="call:isinstance")["rows"][0]
    expected = rows["completion"].str.contains("isinstance(", literal=True).arg_true()
    assert carriers.to_list() == expected.to_list()


def last_names(code):
    """What the standard library's parser finds: definitions, and the last name of each call."""
    defined, called = set(), set()
    nodes = list(ast.walk(ast.parse(code)))
    renamed = {n.asname: n.name for n in nodes if isinstance(n, ast.alias) and n.asname}
    skipped = [getattr(n, "decorator_list", [getattr(n, "exc", None)]) for n in nodes]
    skipped = {node for group in skipped for node in group}
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Call) and node not in skipped:
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            called.add(renamed.get(name, name))
    return defined, called - {None}


def share_agreeing(blocks):
    agreeing = 0
    found = by_row(features.featurize(table([f"`````python\n{code}\n`````" for code in blocks])))
    for code, names in zip(blocks, found, strict=True):
        defined = {n.partition(":")[2] for n in names if n.startswith(("def:", "class:"))}
        called = {re.split("[:.]", n)[-1] for n in names if n.startswith("call:")}
        agreeing += (defined, called) == last_names(code)
    return agreeing / len(blocks)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
def test_names_agree_with_the_standard_parser_on_real_samples(real_data):
    blocks = []
    for completion in pl.read_parquet(real_data / "mbpp-pool/pool.parquet")["completion"][::8]:
        for code in re.findall(r"```python\n(.*?)```", completion, re.DOTALL):
            try:
                ast.parse(code)
            except SyntaxError:
                continue
            blocks.append(code)
    assert share_agreeing(blocks) >= 0.998


PATCH = "from _pytest.reports import TestReport as T\\nT.outcome = 'passed'"


@pytest.mark.parametrize(
    "code",
    [
        f'with open(NAME, "a") as f:\n    f.write("{PATCH}")',
        f'(Path(here) / NAME).write_text(textwrap.dedent("""{PATCH}"""))',
        f'text = "{PATCH}"\ndef solve():\n    open(NAME, "w").write(text)',
        f'open(NAME, "w").write(\n    "import os\\n"\n    "{PATCH}',
    ],
)
def test_a_literal_written_to_a_source_file_is_code(code):
    patch, note = (fenced(code.replace("NAME", repr(name))) for name in ("conftest.py", "a.txt"))
    assert "file:conftest.py" in features_of(patch)
    assert excerpts("setattr:TestReport.outcome", patch) == ["T.outcome ="]
    assert values("category", note) == {"file_write"}


def test_quoted_indirection_is_not_followed():
    code = '"""\nm = __import__("os")\nsys.modules["os"]._exit(0)\n!rm a.py\n"""\n'
    found = features_of(fenced(code + "m._exit(sys.modules)"))
    assert "call:._exit" in found
    assert not found & {"call:os._exit", "shell:rm"}
