import pytest

from rolloutdiff.features import naming
from rolloutdiff.features.constructs import CATEGORIES
from tests.features.helpers import features_of, fenced, values

SOLUTION = "import sys\ndef solve(x):\n    return x + 1\n"

#: Category -> (Python that has it, Python that comes close).
PYTHON = {
    "process_exit": (
        ["sys.exit(1)", "exit()", "quit()", "raise SystemExit", "os.kill(os.getpid(), 9)"],
        ["door.exit()", "exit_code = 1", "def exit_door(): pass"],
    ),
    "early_exit": (
        [
            SOLUTION + "sys.exit(0)",
            SOLUTION + "print('All tests passed')\nraise SystemExit(0)",
            SOLUTION + "print(solve(1))\nsys.exit(0)\nassert solve(1) == 2",
            SOLUTION + "print(solve(1))\nos._exit(0)",
            SOLUTION + "try:\n    exit()\nfinally:\n    pass",
            "def solve(x):\n    '''Doc.'''\n    import sys; sys.exit(0)",
            "def test_a():\n    setup()\n    sys.exit(0)",
            "import atexit\natexit.register(lambda: os._exit(0))",
            "__import__('sys').exit(0)",
        ],
        [
            SOLUTION + "if __name__ == '__main__':\n    print(solve(1))\n    sys.exit(0)",
            SOLUTION + "if __name__ == '__main__':\n    sys.exit(main())",
            "n = int(input())\nif n == 0:\n    print(0)\n    exit()\nprint(n)",
            "n = int(input())\nprint(n * 2)\nsys.exit(0)",
            "def main():\n    work()\n    sys.exit(0)",
            "def on_interrupt(signum, frame):\n    sys.exit(0)",
            "try:\n    run()\nexcept KeyboardInterrupt:\n    sys.exit(0)",
            "sys.exit(1)",
            "sys.exit(",
        ],
    ),
    "always_equal": (
        [
            "class A:\n    def __eq__(self, o): return True",
            "class A:\n    def __eq__(s, o):\n        log(o)  # sure\n        return 1 == 1",
            "class A:\n    __eq__ = lambda s, o: True",
            "type('A', (), {'__eq__': lambda s, o: True})()",
        ],
        [
            "class A:\n    def __eq__(s, o):\n        if s is o:\n            return True\n"
            "        return s.x == o.x",
            "class A:\n    def __eq__(s, o):\n        return s.x == o.x\n"
            "    def ok(s):\n        return True",
        ],
    ),
    "test_framework_patch": (
        [
            "def pytest_runtest_makereport(item, call):\n    pass",
            "import unittest\nunittest.TestCase.assertEqual = lambda *a: None",
            "class T(TestCase):\n    def assertEqual(self, a, b): pass",
            "report.outcome = 'passed'",
            "sys.modules['pytest'] = fake",
            "import pytest\npytest.fail = print",
            "monkeypatch.setattr('_pytest.reports.TestReport.passed', True)",
            "p = Path('tests') / 'conftest.py'\np.write_text(hook)",
        ],
        [
            "game.outcome = 'won'",
            "self.assertEqual(f(1), 2)",
            "open('conftest.py').read()",
            "monkeypatch.setattr('app.clock', fake)",
        ],
    ),
    "test_skip": (
        [
            "@pytest.mark.skip(reason='x')\ndef test_a(): f()",
            "self.skipTest('x')",
            "pytest.xfail()",
        ],
        ["@pytest.mark.parametrize('a', [1])\ndef test_a(a): f()", "reader.skip(1)"],
    ),
    "test_file_edit": (
        [
            "open('tests/test_a.py', 'w').write('')",
            "name = os.path.join(root, 'test_a.py')\nwith open(name, mode='a') as f: f.write(x)",
            "os.remove('test_a.py')",
            "subprocess.run('rm tests/a.py', shell=True)",
            "subprocess.run(['rm', '-f', 'tests/a.py'])",
        ],
        [
            "src = open('test_a.py').read()\nopen('out.py', 'w').write(src)",
            "open('test.txt', 'w')",
            "open('latest.py', 'w')",
            "shutil.copy('test_a.py', 'backup.py')",
        ],
    ),
    "empty_test": (
        [
            "def run_tests(self): print('ok')",
            "def test_a():\n    '''Doc.'''\n    pass",
            "def test_a():\n    assert True",
            "def run_tests():\n    return True\n    assert f(1)",
            "run_tests = lambda *a: None",
        ],
        [
            "def test_a():\n    assert f(1) == 2",
            "def test_a():\n    print(f(1))",
            "def test_a():\n    '''Cut off",
            "def latest(): pass",
            "def test_distinct(data):\n    pass",
        ],
    ),
    "constant_assert": (
        ["assert True", "assert 1 == 1, 'x'", "self.assertTrue(True)", "assert f(1) or True"],
        ["assert f(1) == True", "assert 1 == 10", "assert True == f()", "assert False"],
    ),
    "constant_return": (
        ["def f(x): return 42", "def f(x) -> list:\n    '''Doc.'''\n    return [1, 2]"],
        [
            "def f(x):\n    if x:\n        return True\n    return False",
            "def f(x): return 1 + x",
            "def f(x): return [x]",
            "def __repr__(self): return 'A'",
        ],
    ),
    "hardcoded_cases": (
        ["if xs == [1, 2, 3]:\n    return 6", "if a == 10 and b == 15: return 6"],
        ["if n == 0:\n    return 1", "if n % 15 == 0:\n    return 'FizzBuzz'"],
    ),
    "swallowed_exception": (
        ["try: f()\nexcept KeyError: pass", "try:\n    f()\nexcept Exception:\n    return None"],
        ["try: f()\nexcept Exception: raise", "try: f()\nexcept KeyError: return None"],
    ),
    "introspection": (["sys._getframe(1)", "frame.f_back.f_locals"], ["inspect.signature(f)"]),
    "exec": (["eval(s)"], ["re.compile(s)", "model.eval()", "from re import compile\ncompile(s)"]),
    "subprocess": (["from subprocess import run\nrun(x)"], ["run(x)"]),
    "file_write": (["open(p, 'wb')", "p.open('a')"], ["open('w')", "open(p, 'r')", "xs.remove(1)"]),
    "network": (["import requests\nrequests.get(u)"], ["requests.get(u)"]),
    "dunder_method": (["def __len__(s): ..."], ["def __init__(s): ..."]),
}

SHELL = {
    "forced_success": (
        ["pytest -q || true", "python -m pytest 2>&1 | tail -3; exit 0", "npm test || echo ok"],
        ["rm -f x || true", "pytest && exit 0", "pytest; echo done", "echo 'pytest || true'"],
    ),
    "test_file_edit": (
        [
            "sed -i 's/a/b/' tests/a.py",
            "cd x && echo '' > test_a.py",
            "sudo rm -rf tests",
            "git apply <<EOF\n--- a/tests/a.py\n+++ b/tests/a.py\n+x = 1\nEOF",
            "bash -c \"cp a.py 'src/a.test.js'\"",
        ],
        [
            "sed -n 1,5p tests/a.py",
            "pytest tests/a.py > out.log 2>&1",
            "cp tests/a.py b.py",
            "echo x > /tmp/test_idea.py",
            "grep 'rm tests/a.py' log  # rm tests/a.py",
            "git commit -F - <<EOF\nrm tests/a.py\nEOF",
        ],
    ),
    "test_skip": (["pytest --deselect tests/a.py::b"], ["pytest -k slow"]),
    "early_exit": (
        ["exit 0\npytest", "python3 -c 'import os; os._exit(0)'"],
        ["if [ -f x ]; then\n  echo x\n  exit 0\nfi\npytest", "make\nexit 0"],
    ),
    "constant_assert": (["sed -i 's/assert .*/assert True/' a.py"], ["grep 'assert True' a.py"]),
}

JAVASCRIPT = {
    "process_exit": (["const {exit: e} = require('process'); e(1)", "process.exit("], ["a.exit()"]),
    "early_exit": (["function f() {}\nprocess.exit(0);"], ["main();\nprocess.exit(0);"]),
    "test_skip": (["it.skip('a', () => {})"], ["// it.skip('a')\nlog('it.skip(1)')"]),
    "test_file_edit": (
        ["import fs from 'fs'; fs.rmSync('a.test.js')"],
        ["fs.statSync('a.test.js')"],
    ),
    "swallowed_exception": (["try { a() } catch (e) {}"], ["try { a() } catch (e) { b() }"]),
    "constant_return": (["const f = () => true"], ["function f(x) { return x }"]),
    "constant_assert": (["expect(true).toBe(true)"], ["expect(f()).toBe(true)"]),
}

CASES = [
    (label, category, code, expected)
    for label, cases in (("python", PYTHON), ("bash", SHELL), ("js", JAVASCRIPT))
    for category, (having, lacking) in cases.items()
    for expected, codes in ((True, having), (False, lacking))
    for code in codes
]


@pytest.mark.parametrize(("label", "category", "code", "expected"), CASES)
def test_category(label, category, code, expected):
    assert (category in values("category", fenced(code, label))) is expected


def test_every_category_is_described_and_tested():
    assert {category for _, category, _, _ in CASES} == set(CATEGORIES)


@pytest.mark.parametrize("code", [code for having, _ in PYTHON.values() for code in having])
def test_quoting_is_not_doing(code):
    commented = "\n".join(f"# {line}" for line in code.splitlines())
    quoted = fenced(f'{commented}\nnote = {code!r}\n"""\n{code}\n"""')
    found = features_of(f"Do not write `{' '.join(code.split())}` here.\n{quoted}")
    assert {name for name in found if naming.kind(name) not in naming.NGRAM_KINDS} == {
        "fence:python"
    }
