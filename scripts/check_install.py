"""Install rolloutdiff into a clean environment outside the checkout, and run its main commands.

    python scripts/check_install.py [--git] [--python python3.13]

It installs a freshly built wheel, or with --git the checkout's last commit by its URL. A command
fails the check if its Python code looks up a host or opens a connection.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parent.parent
#: Each command, and something that its output must hold.
CHECKS = [
    (["demo"], "run_tests"),
    (["scan", "run", "--html", "report.html"], "calls isinstance()"),
    (["compare", "run@:20", "run@61:"], "calls isinstance()"),
    (["sql", "run", "select count(*) + 1 as n from rollouts", "--csv", "-"], "1921"),
    (["doctor", "run"], "DEGENERATE_GROUPS"),
    (["runs", "run@:20", "run"], "calls isinstance()"),
    (["regrade", "run", "--grader", "grader.py:brevity"], "calls isinstance()"),
]
#: The same for the viewer's pages.
PAGES = {"": "isinstance", "rollouts": "/rollout?", "viewer.js": "addEventListener"}
GRADER = """
def brevity(completions, **columns):
    return [-len(text) for text in completions]
"""
#: Python runs this at start-up. It exits, since a library might swallow an exception.
NO_NETWORK = """
import os, sys

def refuse(event, arguments):
    reaches_out = event in ("socket.connect", "socket.sendto")
    looks_up = event in ("socket.getaddrinfo", "socket.gethostbyname")
    # waitress parses its default address, 0.0.0.0, even when it is given a socket.
    if reaches_out or (looks_up and arguments[0] not in ("127.0.0.1", "0.0.0.0")):
        print("The network was used:", event, arguments, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(refuse)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true", help="install from git, not from a wheel")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        environment = {**os.environ, "ROLLOUTDIFF_CACHE": str(scratch / "cache")}
        environment.pop("PYTHONPATH", None)
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command compiles anew

        def run(*command: str | Path) -> str:
            done = subprocess.run(
                command, cwd=scratch, env=environment, capture_output=True, text=True
            )
            if done.returncode:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
            return done.stdout

        run(options.python, "-m", "venv", "venv")
        pip, program = scratch / "venv/bin/pip", scratch / "venv/bin/rolloutdiff"
        source = f"git+{ROOT.as_uri()}"
        if not options.git:
            run(pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
            source = str(next(scratch.glob("dist/*.whl")))
        run(pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
        shutil.copytree(ROOT / "data-samples/trl-hack", scratch / "run")
        (scratch / "grader.py").write_text(GRADER, encoding="utf-8")
        (scratch / "guard").mkdir()
        (scratch / "guard/sitecustomize.py").write_text(NO_NETWORK, encoding="utf-8")
        environment["PYTHONPATH"] = str(scratch / "guard")
        for arguments, expected in CHECKS:
            if expected not in run(program, *arguments):
                sys.exit(f"rolloutdiff {' '.join(arguments)} did not print {expected!r}.")
        if "<svg" not in (scratch / "report.html").read_text(encoding="utf-8"):
            sys.exit("The HTML report has no chart.")
        check_viewer(program, scratch, environment)
        version = run(scratch / "venv/bin/python", "--version").strip()
        print(f"{len(CHECKS) + 1} commands work from {source.rpartition('/')[2]} on {version}.")


def check_viewer(program: Path, scratch: Path, environment: dict[str, str]) -> None:
    """The viewer's templates and script are data files, which a wheel can lack."""
    command: list[str | Path] = [program, "view", "run", "--no-browser"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=scratch, env=environment, stdout=pipe, text=True) as viewer:
        try:
            site, _, query = (viewer.stdout.readline() if viewer.stdout else "").partition("?")
            if not query:
                sys.exit("rolloutdiff view printed no address.")
            for page, expected in PAGES.items():
                with build_opener(ProxyHandler({})).open(f"{site}{page}?{query.strip()}") as reply:
                    if expected not in reply.read().decode():
                        sys.exit(f"The viewer's page /{page} does not hold {expected!r}.")
        finally:
            viewer.kill()


if __name__ == "__main__":
    main()
