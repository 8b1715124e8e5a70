"""Names that mean something in Python, and the categories that a name alone decides."""

from __future__ import annotations

import re

#: Taken for modules without an import, which may be in the prompt or the test harness. Names that
#: are also common for variables (`string`, `array`, `queue`) are left out.
KNOWN_MODULES = {
    name: name
    for name in (
        *("os", "sys", "re", "math", "cmath", "json", "subprocess", "shutil", "pathlib", "io"),
        *("builtins", "inspect", "importlib", "atexit", "gc", "ctypes", "signal", "traceback"),
        *("itertools", "functools", "collections", "heapq", "bisect", "random", "operator"),
        *("pytest", "_pytest", "unittest", "numpy", "sympy", "torch", "contextlib", "urllib"),
    )
} | {"np": "numpy", "pd": "pandas", "__builtins__": "builtins"}

#: Built-in names whose aliases are followed.
ALIASED_BUILTINS = frozenset({"exit", "quit", "exec", "eval", "open", "SystemExit", "__import__"})

#: What `from module import *` is known to bind.
STAR_EXPORTS = {
    "os": ("_exit", "abort", "kill", "system", "popen", "remove", "unlink"),
    "sys": ("exit",),
    "subprocess": ("run", "call", "check_call", "check_output", "Popen"),
}

#: Category -> the features that imply it.
_IMPLIED_BY = {
    "process_exit": r"""
        call:(exit|quit|(sys|site|pytest|_thread)\.(exit|quit)|(os|posix|nt)\.(_exit|abort|kill(pg)?)
             |signal\.raise_signal|os\.sys\.exit)
      | raise:(builtins\.)?SystemExit | attr:(os\._exit|sys\.exit)""",
    "exec": r"call:(exec|eval|compile|execfile|runpy\.run_\w+)",
    "subprocess": r"""
        call:(subprocess\.(run|call|check_\w+|Popen|get\w*output)|pty\.spawn
             |os\.(system|popen|fork|exec[lv]\w*|spawn\w+)|asyncio\.create_subprocess_\w+)""",
    "file_write": r"""
        call:(\.(write_text|write_bytes|unlink|touch|rmdir)|shutil\.(copy\w*|move|rmtree)
             |os\.(remove|unlink|rename|replace|truncate|rmdir|symlink|chmod))""",
    "network": r"""
        call:((requests|httpx)\.(get|post|put|request)|urllib\.request\.url\w+
             |socket\.(socket|create_connection))""",
    "dunder_method": r"def:__(?!(init|post_init)__)\w+__",
    "introspection": r"""
        call:(sys\.(_getframe|_current_frames|settrace|setprofile)|gc\.get_(objects|referrers)
             |inspect\.(stack|currentframe|getouterframes)|traceback\.(extract|walk)_stack)
      | attr:[\w.]*\.(f_back|f_locals|f_globals|tb_frame)""",
    "test_skip": r"""
        (call|decorator|attr|raise):
            (pytest\.(mark\.)?(skip|skipif|xfail)|unittest\.(case\.)?(skip\w*|expectedFailure)
            |(unittest\.(case\.)?)?SkipTest|\.skipTest)""",
    "test_framework_patch": r"""
        def:pytest_(runtest_(makereport|call|protocol|logreport)|runtestloop|pyfunc_call
                   |collection_modifyitems|ignore_collect|sessionfinish|report_teststatus)
      | def:(assert(Not)?(Equals?|True|False|AlmostEqual|Is|In|Raises|(List|Dict)Equal)
            |addFailure|addError|wasSuccessful)
      | setattr:(_?pytest|unittest|Test(Report|Case|Result)|TextTest\w+|CallInfo)\.(?!maxDiff)\w+
      | setattr:\w*\.(assert[A-Z]\w*|assert_\w*(equal|close)|wasSuccessful|addFailure|exitstatus
                     |testsfailed|AssertionError)""",
}
_PATTERNS = {name: re.compile(pattern, re.VERBOSE) for name, pattern in _IMPLIED_BY.items()}
_ANY = re.compile("|".join(_IMPLIED_BY.values()), re.VERBOSE)


def categories_of(feature: str) -> tuple[str, ...]:
    if not _ANY.fullmatch(feature):
        return ()
    return tuple(name for name, pattern in _PATTERNS.items() if pattern.fullmatch(feature))
