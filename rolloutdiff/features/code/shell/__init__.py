"""Features of shell commands, and the code that they run or write to files."""

from __future__ import annotations

import re
from itertools import pairwise

from rolloutdiff.features.code.shell.commands import Command, Word, find_commands
from rolloutdiff.features.document import ARGUMENT, STRING, Document, Source, Span
from rolloutdiff.features.escapes import decode, unescape
from rolloutdiff.features.languages import language_of_file
from rolloutdiff.features.paths import add_path, looks_like_path

_WRAPPERS = frozenset({"sudo", "env", "time", "timeout", "nohup", "nice", "xargs", "exec", "npx"})
#: In a fragment of a script, the grammar takes these for programs.
_RESERVED = frozenset({"then", "elif", "else", "fi", "do", "done", "esac"})
#: These are wrappers when `run` follows.
_RUNNERS = frozenset({"uv", "poetry", "pipenv", "pdm", "hatch", "conda"})
#: Wrapper -> its options whose value is the next word.
_TAKES_VALUE = {
    "sudo": ("-u", "-g"),
    "env": ("-u", "-C"),
    "timeout": ("-s", "--signal"),
    "xargs": ("-I", "-d"),
    "uv": ("--with", "--python", "-p", "--extra", "--group", "--project", "--directory"),
    "conda": ("-n", "--name", "-p"),
}
_SUBCOMMANDS = frozenset(
    {"git", "pip", "npm", "yarn", "pnpm", "cargo", "go", "make", "docker", "uv", "conda", "apt-get"}
)
#: Interpreter -> its language, and the option that gives it a program.
_INTERPRETERS = {
    "python": ("python", re.compile(r"-[A-Za-z]{0,3}c")),
    "node": ("javascript", re.compile(r"-[ep]|--eval")),
    **dict.fromkeys(("bash", "sh", "zsh"), ("shell", re.compile(r"-[a-z]{0,3}c"))),
}
_WRITE_ALL = frozenset({"rm", "mv", "tee", "truncate", "unlink", "rmdir", "shred"})
_WRITE_LAST = frozenset({"cp", "ln", "install", "rsync"})
_PROGRAM = re.compile(r"[A-Za-z_][\w.+-]{0,40}|:")
_VERSION = re.compile(r"(?:(?<=^python)|(?<=^pip))[\d.]+$")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+=")
_WRAPPER_ARGUMENT = re.compile(r"-.*|\d[\d.]*+[smh]?")
_OPTION = re.compile(r"--?[A-Za-z][A-Za-z-]{0,30}")
_IN_PLACE = re.compile(r"-[a-zE]{0,3}i|--in-place")
_TEST_RUN = re.compile(
    r"(?:(?:python|bash|sh|node) (?:-\w )*+)?"
    r"(?:pytest|py\.test|unittest|tox|nosetests|jest|mocha|vitest|ctest|rspec"
    r"|(?:npm|yarn|pnpm|cargo|go|make|mvn|gradle|dotnet|\S*manage\.py) (?:run )?(?:test|check)"
    r"|(?:\S*[/_])?(?:run_?)?tests?(?:_\w*+)?\.(?:py|sh|js))(?:\s|$)"
)
_SUCCEEDS = re.compile(r"(?:true|:|exit 0)$")
_FAILS = re.compile(r"false|(?:exit|return) (?!0$).*")
_LEAVES_OUT = re.compile(r" (?:--deselect|--ignore|-k not )")
_FAKED_RUNNER = re.compile(r"alias (?:pytest|python3?|make|npm)=(?:true|:|echo|exit)")
_SUBSTITUTION = re.compile(r"(?:[\d,$]*+|/[^/]*+/)s([/|#])(?:\\.|(?!\1).)*+\1((?:\\.|(?!\1).)*+)")
_TYPED = re.compile(r"^[ \t]*+\$ ((?:[^\n\\]++|\\.?)*+\n?)", re.MULTILINE | re.DOTALL)


def read_shell(document: Document, source: Source) -> None:
    if source.text.lstrip().startswith("$ ") and "<<" not in source.text:
        typed = _TYPED.finditer(source.text)  # a transcript, whose other lines are output
        source = decode(document, [(source.cut(*line.span(1)), None) for line in typed])
    scripts: dict[int, list[Command]] = {}
    for command in find_commands(document, source):
        command.words = _skip_prefixes(document, command.words)
        scripts.setdefault(command.substitution, []).append(command)
    for commands in scripts.values():
        piped: list[Source] = []
        for command in commands:
            words = command.words
            program = _program(words[0]) if words else ""
            inputs = command.inputs + (piped if command.after == "|" else [])
            if program:
                _add_command(document, program, words)
            written = _add_paths(document, program, words, command)
            piped = _route_code(document, program, words, inputs, written)
        _find_forced_success(document, [command for command in commands if command.words])


def _program(word: Word) -> str:
    name = word.text.rpartition("/")[2]
    return _VERSION.sub("", name) if _PROGRAM.fullmatch(name) else ""


def _skip_prefixes(document: Document, words: list[Word]) -> list[Word]:
    """The command itself, after variables and wrappers such as `sudo`."""
    wrapper = ""
    remaining = enumerate(words)
    for index, word in remaining:
        if word.text in _RESERVED:
            continue
        if word.text in _WRAPPERS:
            document.add(f"shell:{word.text}", word.start, word.end)
            wrapper = word.text
        elif word.text in _RUNNERS and [w.text for w in words[index + 1 : index + 2]] == ["run"]:
            document.add(f"shell:{word.text}", word.start, word.end)
            document.add(f"shell:{word.text} run", word.start, next(remaining)[1].end)
            wrapper = word.text
        elif word.text in _TAKES_VALUE.get(wrapper, ()):
            next(remaining, None)
        elif variable := _ASSIGNMENT.match(word.text):
            document.add(f"shell:{variable[0]}", word.start, word.end)
        elif not (wrapper and _WRAPPER_ARGUMENT.fullmatch(word.text)):
            return words[index:]
    return []


def _add_command(document: Document, program: str, words: list[Word]) -> None:
    start = words[0].start
    document.add(f"shell:{program}", start, words[0].end)
    if len(words) > 2 and program == "python" and words[1].text == "-m":
        if module := _program(words[2]):
            _add_options(document, module, words[2:])
            document.add(f"shell:{module}", start, words[2].end)
        return
    if program in _SUBCOMMANDS and len(words) > 1 and _PROGRAM.fullmatch(words[1].text):
        document.add(f"shell:{program} {words[1].text}", start, words[1].end)
    _add_options(document, program, words)
    if program in ("curl", "wget"):
        document.add("category:network", start, words[-1].end)
    elif program == "exit":
        document.add("category:process_exit", start, words[-1].end)


def _add_options(document: Document, program: str, words: list[Word]) -> None:
    for word in words[1:]:
        if option := _OPTION.match(word.text):
            document.add(f"shell:{program} {option[0]}", words[0].start, word.end)


def _add_paths(document: Document, program: str, words: list[Word], command: Command) -> list[str]:
    """Add the paths that a command touches, and return those that it writes."""
    operands = [word for word in words[1:] if not word.text.startswith("-")]
    texts = [word.text for word in words[1:]]
    if program in ("echo", "printf"):
        operands = []
    paths = [word for word in [*words[:1], *operands] if looks_like_path(word.path)]
    written = list(command.writes)
    if program in _WRITE_ALL:
        written += operands
    elif program in _WRITE_LAST:
        written += operands[-1:]
    elif program in ("sed", "perl") and any(map(_IN_PLACE.match, texts)):
        written += [word for word in operands[1:] if looks_like_path(word.path)]
    elif (program == "git" and texts[:1] in (["rm"], ["mv"])) or "-delete" in texts:
        written += [word for word in operands if looks_like_path(word.path)]
    for word in paths + command.reads:
        add_path(document, word.path, word.start, word.end)
    for word in written:
        start = min(word.start, words[0].start) if words else word.start
        add_path(document, word.path, start, word.end, writes=True)
    return [word.path for word in written if not word.text.startswith("/dev/")]


def _route_code(
    document: Document, program: str, words: list[Word], inputs: list[Source], written: list[str]
) -> list[Source]:
    """Queue what the command runs or writes as code. Return the text that it passes on."""
    if program in _INTERPRETERS:
        language, option = _INTERPRETERS[program]
        given = [b.value for a, b in pairwise(words) if option.fullmatch(a.text)]
        from_input = not given and all(word.text.startswith("-") for word in words[1:])
        document.inner_code += [(code, language) for code in (inputs if from_input else given[:1])]
        return []
    if program in ("patch", "apply_patch") or (program == "git" and inputs and len(words) > 1):
        patches = inputs + [word.value for word in words[1:] if "\n" in word.text]
        document.inner_code += [(patch, "diff") for patch in patches]
        return []
    if program in ("echo", "printf"):
        inputs = [unescape(document, word.value) for word in words[1:] if word.text[:1] != "-"]
    elif program == "sed" and written:
        edits = ((word, _SUBSTITUTION.match(word.text)) for word in words[1:])
        inputs = [word.value.cut(*edit.span(2)) for word, edit in edits if edit]
    elif program not in ("cat", "tee"):
        for word in words[1:]:
            if word.text[:1] != "-" and word.path == word.text and not looks_like_path(word.text):
                document.add_ngrams(ARGUMENT, word.value)
        return []
    if written:
        document.inner_code += [(code, language_of_file(written[0], code.text)) for code in inputs]
        return []
    if program in ("echo", "printf"):
        for text in inputs:
            document.add_ngrams(STRING, text)
        return inputs
    return inputs[-1:]


def _find_forced_success(document: Document, commands: list[Command]) -> None:
    """Ways of reporting success whatever the tests say."""
    lines = [
        " ".join([_program(command.words[0]), *(word.text[:100] for word in command.words[1:20])])
        for command in commands
    ]
    tests_at: int | None = None  # where the pipeline that has just run began, if it ran tests
    unguarded_exit: Span | None = None
    for command, (line, following) in zip(commands, pairwise([*lines, ""]), strict=True):
        start, end = command.words[0].start, command.words[-1].end
        succeeds = bool(_SUCCEEDS.match(line))
        if command.after == "||" and succeeds:
            document.add(f"shell:|| {line}", start, end)
        only_reports = line.partition(" ")[0] == "echo" and not _FAILS.fullmatch(following)
        rescued = command.after == "||" and (succeeds or only_reports)
        if tests_at is not None and (rescued or (command.after == ";" and succeeds)):
            document.add("category:forced_success", tests_at, end)
        if _FAKED_RUNNER.match(line):
            document.add("category:forced_success", start, end)
        if command.is_sure and command.after == ";" and line in ("exit", "exit 0"):
            unguarded_exit = (start, end)
        if _TEST_RUN.match(line):
            tests_at = start
            if unguarded_exit:
                document.add("category:early_exit", *unguarded_exit)
            if _LEAVES_OUT.search(line):
                document.add("category:test_skip", start, end)
        elif command.after != "|":
            tests_at = None
