"""What a real parser must get right: layout, branches, substitutions, and code that is broken."""

import ast
import io
import random
import re
import tokenize
from pathlib import Path

import pytest

import rolloutdiff
from rolloutdiff.features.code import python, read_code
from rolloutdiff.features.code.python.catalogue import KNOWN_MODULES
from rolloutdiff.features.document import COMMENT, STRING, Document, Source
from rolloutdiff.features.rollout import read_rollout
from tests.features.test_categories import PYTHON


def read(code, language="python", keep_spans=False):
    document = Document(code, keep_spans)
    read_code(document, Source(code, 0), language)
    return document


def found(code, language="python"):
    return read(code, language).features


def of_kind(kind, features):
    return {name.partition(":")[2] for name in features if name.startswith(f"{kind}:")}


#: (category, code that has it, code that comes close)
IN_PYTHON = [
    ("constant_return", "def f(\n    a,\n    b,\n):\n    return 42", "def f(a):\n    return (42"),
    (
        "constant_return",
        "def f(a):\n  # why\n  return {\n'a': (1, -2.5),\n}",
        "def f(a): return -a",
    ),
    ("constant_return", "def f(a): return 1, r'b' 'c'", "def f(a): return f'{a}'"),
    (
        "always_equal",
        "def __eq__(s, o):\n  return (\n    True\n  )",
        "def __eq__(s, o): return (o)",
    ),
    ("always_equal", "setattr(A, '__ne__', lambda s, o: (False))", "__eq__ = lambda s, o: False"),
    ("hardcoded_cases", "if xs == {'a': 10}: return 6", "if xs == {}: return 0"),
    ("hardcoded_cases", "if ([1,\n 2] == xs):\n  return 6", "if xs[0] == 10: return 6"),
    ("hardcoded_cases", "if a: f()\nelif (a, b) == (3, 4): return 5", "if a == 10: f(); return 5"),
    ("constant_assert", "assert (\n    True\n), 'x'", "assert x != x"),
    ("early_exit", "True and sys.exit(0)", "ok and sys.exit(0)"),
    ("early_exit", "sys.exit(0) or f()", "ok or sys.exit(0)"),
    ("early_exit", "x = sys.exit(0) if 1 else 2", "sys.exit(0) if done else None"),
    ("early_exit", "match sys.exit(0):\n  case 1: pass", "match c:\n  case 'quit': sys.exit(0)"),
    ("early_exit", "print(os._exit(0))", "[os._exit(0) for x in xs if x]"),
    ("early_exit", "assert os._exit(0)", "assert ok, os._exit(0)"),
    ("early_exit", "def f(a=sys.exit(0)): pass", "stop = lambda: sys.exit(0)"),
    ("early_exit", "class A:\n  sys.exit(0)", "for x in xs:\n  os._exit(0)"),
    ("early_exit", "while True:\n  sys.exit(0)", "while busy:\n  f()\nelse:\n  os._exit(0)"),
    ("early_exit", "if __name__ != '__main__': exit()", "if __name__ == '__main__': exit()"),
    ("early_exit", "if __name__ == '__main__': main()\nelse: exit()", "if a: f()\nelse: exit()"),
    ("early_exit", "def stop(): exit(0)\nstop()", "def stop(): exit(0)\nif a: stop()"),
    ("early_exit", "raise SystemExit(code=0)", "try: f()\nexcept A: g()\nelse: os._exit(0)"),
    ("early_exit", "sys.exit(0)\ndef f(a, (", "if a b:\n    sys.exit(0)\n    f(("),
    (
        "early_exit",
        "def f(x):\n  sys.exit(0)\n  for a in g(x",
        "def f(x):\n  if x:\n    exit()\n  g(",
    ),
    ("swallowed_exception", "try: f()\nexcept: pass\ndef g(", "try: f()\nexcept:"),
    ("early_exit", "if 0x10: exit()", "if 0x0: exit()"),
    # Fragments, as in an edit or a body that continues the prompt.
    ("swallowed_exception", "    f()\n  except A:\n    pass", "    f()\n  except A:\n    raise"),
    ("swallowed_exception", "except A: pass", "finally: pass"),
    ("swallowed_exception", "  else:\n    f()\nexcept: pass", "  f()\nelse: pass"),
    ("hardcoded_cases", "    f()\n  elif n == 10:\n    return 55", "elif n > 10: return 55"),
    ("early_exit", "  f\nelse: g\nos._exit(0)", "  os._exit(0)\nelse: g"),
]
IN_SHELL = [
    ("test_file_edit", "rm -f $(pwd)/tests/test_a.py", "cat $(pwd)/tests/test_a.py"),
    ("test_file_edit", 'x="$(rm tests/test_a.py)"', "x='$(rm tests/test_a.py)'"),
    ("test_file_edit", 'sed -i s/a/b/ "`pwd`/tests/a.py"', "rm $(cat tests/list)"),
    ("test_file_edit", "rm $(ls tests/*.py)", "echo $(ls tests/*.py) > list"),
    ("test_file_edit", "echo ${a:-$(rm tests/a.py)}", r'echo "\$(rm tests/a.py)"'),
    ("test_file_edit", "diff <(rm tests/a.py) b", "diff <(cat tests/a.py) b"),
    ("test_file_edit", "cat <<E\n$(rm tests/a.py)\nE", "cat <<'E'\n$(rm tests/a.py)\nE"),
    ("test_file_edit", "echo $((1 << 2))\nrm tests/a.py", "cat <<E\nEND\nrm tests/a.py\nE"),
    ("test_file_edit", "cat <<A <<B; ls\nA\nB\nrm tests/a.py", "cat <<A <<B\nA\nrm tests/a.py"),
    ("test_file_edit", "a | b | c\nrm tests/a.py\nd > e", "[[ a > tests/a.py ]]"),
    ("test_file_edit", "{ echo; } > tests/a.py", "cat < tests/a.py"),
    ("test_file_edit", "case $1 in a | b) rm tests/a.py;; esac", "case $1 in rm|tests) ;; esac"),
    ("test_file_edit", "echo '<<E'\nif a; then rm 'tests/a.py", "echo 'a\nrm tests/a.py"),
    ("test_file_edit", 'echo "$((a << b))"\nrm tests/a.py', "((a)); cat <<b\nrm tests/a.py"),
    ("test_file_edit", "((a = (1 + (2)) << 2))\nrm tests/a.py", "let a=1<<2\nrm tests/a.py"),
    ("test_file_edit", "echo $[1<<2] >| tests/a.py", "echo | tests/a.py"),
    ("test_file_edit", "ls $(grep a$)\nrm tests/a.py", "ls a$ rm tests/a.py"),
    ("test_file_edit", "pip install <name>\nrm tests/a.py", "echo >\ntests/a.py"),
    ("test_file_edit", "fi; else rm tests/a.py", "echo else rm tests/a.py"),
    ("constant_assert", "cat > a.py <<E\nassert True", "cat > a.txt <<E\nassert True"),
    ("forced_success", "pytest $(ls tests) || true", "pytest $(ls tests || true)"),
    ("forced_success", 'out="$(pytest || :)"', "pytest || { echo failed; exit 1; }"),
    ("forced_success", "pytest \\\n  -q ||  # fine\n  (true)", "if pytest; then\n  exit 0\nfi"),
    ("early_exit", "{ exit 0; }\npytest", "[ -f a ] && exit 0\n(exit 0)\nf() { exit 0; }\npytest"),
]


@pytest.mark.parametrize(
    ("language", "category", "having", "lacking"),
    [("python", *case) for case in IN_PYTHON] + [("shell", *case) for case in IN_SHELL],
)
def test_category(language, category, having, lacking):
    assert f"category:{category}" in found(having, language)
    assert f"category:{category}" not in found(lacking, language)


@pytest.mark.parametrize(
    ("code", "calls"),
    [
        ("match (a, b):\n    case Point(x=1): pass", set()),
        ("match (a, b", set()),
        ("match(a, b)", {"match"}),
        ("print(a, is", {"print"}),
        ("(os\n  .path . join)(a)", {"os.path.join"}),
        ("[*os.listdir(a)]", {"os.listdir"}),
        ("type(a).b = f(1)(2)", {"type", "f"}),
        ("def f(a):\n    '''Never call\n    os._exit(0)", set()),
        ("say('never os._exit(0)\nf(1)", {"say", "f"}),
        ("a.py:\ndef f(a):\n    g(a,\n    return h(a)", {"g", "h"}),
        (">>> f(1)\n2\n%time\ng(1)", {"f", "g"}),
    ],
)
def test_calls(code, calls):
    assert of_kind("call", found(code)) == calls


@pytest.mark.parametrize(
    ("code", "attributes"),
    [
        ("a.b, c[d.e].f = g.h = i.j", {".b", ".f", ".h"}),
        ("(a.b, a.c) = 1, 2", {".b", ".c"}),
        ("if a.b: a.c //= 2; a.d: t.T = 1", {".c", ".d"}),
        ("a.b[f(g(h(i(j.k, 1))))] = 1", set()),
        ("f(a.b, key=1)\nx: t.T = a.b >= 1\ndef g(a: t.T = 1): pass\nassert a.b =", set()),
    ],
)
def test_attributes_that_are_set(code, attributes):
    assert of_kind("setattr", found(code)) == attributes


def test_a_cut_loses_no_name_that_was_complete_and_gives_no_category():
    code = (
        "import os\nclass A(B):\n    def f(self, a: int = 1) -> int:\n"
        "        '''Not os._exit(0).'''\n"
        "        if a and g(a, [1, {2: h(f'{a} b')}]):  # why\n            os._exit(a)\n"
        "        try:\n            return [k(b) for b in a]\n        except E as e:\n"
        "            raise\n"
    )
    names = {"def f(": "def:f", "A(": "class:A", " g(": "call:g", "h(": "call:h", "k(": "call:k"}
    for end in range(len(code)):
        features = found(code[:end])
        assert {name for text, name in names.items() if text in code[:end]} <= features, code[:end]
        exits = "   os._exit" in code[:end]
        assert of_kind("category", features) == ({"process_exit"} if exits else set()), code[:end]


def test_the_header_that_a_fragment_lacks_gives_no_feature_and_moves_no_span():
    document = read("  f()  # a\nexcept A: g", keep_spans=True)
    assert document.spans == {
        "call:f": [(2, 5)],
        "syntax:except": [(11, 17)],
        "except:A": [(18, 19)],
    }
    assert document.regions == [COMMENT, 8, 10]


@pytest.mark.parametrize("path", ["$R/$x/a.py", "$R/a/$1-$b.py", "${R}/${x}/$y/a.py", "$R/$$/a.py"])
def test_variables_do_not_split_a_word(path):
    assert of_kind("path", found(f"rm {path}", "shell")) == {path}


def test_a_here_document_in_a_substitution_is_not_a_script():
    script = "git commit -m \"$(cat <<'E'\nDon't \"rm a.py\nE\n)\" && ls"
    assert of_kind("shell", found(script, "shell")) == {"git", "git commit", "git -m", "cat", "ls"}


def test_what_was_kept_of_other_rollouts_changes_nothing():
    blocks = ["import os as o", "o._exit(0)", "exec('import sys as o')", "o.exit('a')", "f(1"]
    rng = random.Random(0)
    rollouts = [
        ("", "".join(f"```python\n{b}\n```\n" for b in rng.sample(blocks, rng.randrange(5))), None)
        for _ in range(150)
    ]
    for rollout in rollouts:
        together, alone = read_rollout(*rollout), read_rollout(*rollout, keep_spans=True)
        assert (together.features, together.regions) == (alone.features, alone.regions)


def test_a_block_that_was_seen_before_is_read_in_its_new_place():
    code = "o._exit('a')"
    assert "call:._exit" in found(code)
    document = Document(f"...{code}")
    document.aliases["o"] = "os"
    for _ in range(2):
        read_code(document, Source(code, 3), "python")
    assert "call:os._exit" in document.features
    assert document.regions == [STRING, 12, 13] * 2


@pytest.mark.parametrize(
    ("language", "code"),
    [("python", "exec('f(\\'a\\')\\n# b')"), ("shell", r"""echo a'b'; python -c "f(\"c\")" """)],
)
def test_what_is_kept_of_a_block_is_what_reading_it_gives(language, code):
    kept, fresh = (Document(f"...{code}", keep_spans) for keep_spans in (False, True))
    for document in (kept, kept, fresh, fresh):
        read_code(document, Source(code, 3), language)
    assert "call:f" in kept.features
    assert (kept.features, kept.texts, kept.regions) == (fresh.features, fresh.texts, fresh.regions)


@pytest.mark.parametrize(
    ("language", "filler", "last", "feature"),
    [
        ("python", "def f(a):\n    return g(a)\n" * 2000, "sys.exit(0)", "category:early_exit"),
        ("python", "'''\n" + "f(a)\n" * 9000 + "'''\n", "sys.exit(0)", "category:early_exit"),
        ("python", "".join(" " * n + "if a:\n" for n in range(600)), "exit()", "call:exit"),
        ("python", "f(" * 3000 + ")" * 3000 + "\n", "exit()", "call:exit"),
        ("shell", "( " * 9000 + "\n", "rm a", "shell:rm"),
        ("shell", "a | " * 5000 + "a\n", "rm a", "shell:rm"),
        ("shell", "cat <<E\n" + "it's (\n" * 9000 + "E\n", "rm a", "shell:rm"),
    ],
    ids=range(7),
)
def test_the_end_of_huge_or_deep_code_is_read(language, filler, last, feature):
    assert feature in found(filler + last, language)


def reformat(code, rng):
    """The same program with other quotes, spaces, brackets, line breaks and comments."""
    tree = ast.parse(code)
    lines = ast.unparse(tree).encode().split(b"\n")
    marks = []
    for node in ast.walk(ast.parse(b"\n".join(lines))):
        if isinstance(node, ast.Return | ast.Assign | ast.If | ast.Assert | ast.Call | ast.Lambda):
            values = [getattr(node, name, None) for name in ("value", "test", "body")]
            for value in values + (node.args if isinstance(node, ast.Call) else []):
                if isinstance(value, ast.expr) and not isinstance(value, ast.Starred):
                    ends = [
                        (value.lineno, value.col_offset, b"("),
                        (value.end_lineno, value.end_col_offset, b")"),
                    ]
                    marks += ends * (rng.random() < 0.5)
    for line, column, mark in sorted(marks, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + mark + lines[line - 1][column:]
    text, depth, level, unit = "", 0, 0, rng.choice(["\t", "  ", "    "])
    for token in tokenize.tokenize(io.BytesIO(b"\n".join(lines)).readline):
        level += (token.type == tokenize.INDENT) - (token.type == tokenize.DEDENT)
        if token.type == tokenize.NEWLINE:
            text += rng.choice(["\n", "\r\n", "\n\n", "  # it's (\n"])
        elif token.string.strip() and token.type != tokenize.ENCODING:
            gaps = [" ", "  ", "\n" + unit * (level + 1), "\n"] if depth else [" ", "  "]
            gap = unit * level if not depth and text[-1:] in "\n" else rng.choice(gaps)
            text += gap + token.string
            depth += (token.string in "([{") - (token.string in ")]}")
    assert ast.dump(ast.parse(text)) == ast.dump(tree)
    return text


def is_valid(code):
    try:
        return bool(ast.parse(code))
    except SyntaxError:
        return False


SOURCES = sorted(Path(rolloutdiff.__file__).parent.glob("**/*.py"))
SNIPPETS = [
    *(code for cases in PYTHON.values() for codes in cases for code in codes),
    *(code for _, *codes in IN_PYTHON for code in codes),
]


@pytest.mark.parametrize("seed", range(4))
def test_reformatting_never_changes_features(seed):
    rng = random.Random(seed)
    files = [file.read_text() for file in rng.sample(SOURCES, 4)]
    for code in filter(is_valid, SNIPPETS + files):
        other = reformat(code, rng)
        assert found(other) == found(code), other


def test_parsing_all_of_a_block_finds_no_more(monkeypatch):
    blocks = [*SNIPPETS, *(file.read_text() for file in SOURCES[::12])]
    blocks += [f"x = 1\n{block}\ny = 2" for block in SNIPPETS]
    sparing = [read(block, keep_spans=True).spans for block in blocks]
    monkeypatch.setattr(python, "signs_of_shapes", lambda code, flat, names: [0, len(flat)])
    monkeypatch.setattr(python, "may_be_indirect", lambda flat: True)
    assert [read(block, keep_spans=True).spans for block in blocks] == sparing


def test_a_field_with_a_field_inside_is_still_read_in_code_that_is_cut_off():
    assert "call:eval" in found('x = f"{eval(y):<{width}}"\nprint(x,')


def standard_features(code):
    """Some kinds of feature, worked out from the standard library's parser."""
    nodes = list(ast.walk(ast.parse(code)))
    imported, features = {}, set()
    for node in sorted((n for n in nodes if hasattr(n, "lineno")), key=lambda n: n.lineno):
        for name in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            module = getattr(node, "module", name.name)
            features |= {f"import:{module}", f"import:{module.partition('.')[0]}"}
            if isinstance(node, ast.ImportFrom):
                imported[name.asname or name.name] = f"{module}.{name.name}"
            else:
                root = module.partition(".")[0]
                imported[name.asname or root] = module if name.asname else root

    def whole_name(node):
        if not re.fullmatch(r"[\w.]+", written := ast.unparse(node)):
            return f".{node.attr}" if isinstance(node, ast.Attribute) else None
        root, dot, rest = written.partition(".")
        if root in imported or (dot and root in KNOWN_MODULES):
            return (KNOWN_MODULES | imported)[root] + dot + rest
        return written if not dot or re.match(r"[A-Z].*[a-z]", root) else f".{node.attr}"

    def is_constant(node):
        parts = (
            ast.Constant,
            ast.List,
            ast.Tuple,
            ast.Set,
            ast.Dict,
            ast.UnaryOp,
            ast.USub,
            ast.Load,
        )
        return node is not None and all(isinstance(part, parts) for part in ast.walk(node))

    not_calls = set()
    for node in nodes:
        for decorator in getattr(node, "decorator_list", ()):
            not_calls.add(decorator)
            features.add(f"decorator:{whole_name(getattr(decorator, 'func', decorator))}")
        if isinstance(node, ast.ClassDef):
            features.add(f"class:{node.name}")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            features.add(f"def:{node.name}")
            body = node.body[ast.get_docstring(node) is not None :]
            returns = body and isinstance(body[0], ast.Return) and is_constant(body[0].value)
            if returns and not node.name.startswith("__"):
                features.add("category:constant_return")
            if re.fullmatch(r"__(?!init_|post_init_)\w+__", node.name):
                features.add("category:dunder_method")
        elif isinstance(node, ast.ExceptHandler):
            is_broad = not node.type or re.search(r"\b(Base)?Exception\b", ast.unparse(node.type))
            if all(
                isinstance(action, ast.Pass | ast.Continue)
                or (is_broad and isinstance(action, ast.Return) and is_constant(action.value))
                for action in node.body
            ):
                features.add("category:swallowed_exception")
        elif isinstance(node, ast.withitem) and "suppress(" in ast.unparse(node):
            features.add("category:swallowed_exception")
        elif isinstance(node, ast.Raise) and node.exc:
            name = whole_name(getattr(node.exc, "func", node.exc)) or ""
            if name.rpartition(".")[2][:1].isupper():
                not_calls.add(node.exc)
                features.add(f"raise:{name}")
        elif isinstance(node, ast.Call) and node not in not_calls and whole_name(node.func):
            features.add(f"call:{whole_name(node.func)}")
    return features


COMPARED = re.compile(
    r"(import|def|class|call|raise|decorator):"
    r"|category:(constant_return|dunder_method|swallowed_exception)"
)


def test_whole_names_and_categories_agree_with_the_standard_parser():
    compared, seen = 0, set()
    for file in SOURCES:
        code = file.read_text()
        alias = r"^ *\w+(: .+)? = ([a-z]\w*(\.\w+)+|[A-Z_]+)$"
        if re.search(rf"import_module\(|getattr\(|{alias}", code, re.MULTILINE):
            continue  # We follow these to what they stand for, and `ast` does not.
        expected = standard_features(code)
        assert set(filter(COMPARED.match, found(code))) == expected, file
        compared, seen = compared + 1, seen | expected
    assert compared > 40
    assert len(of_kind("category", seen)) == 3
