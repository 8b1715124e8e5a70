"""Install rolloutdiff into a clean environment outside the checkout, and run its main commands.

    python scripts/check_install.py [--git] [--python python3.13]

It installs a freshly built wheel, or with --git the checkout's last commit by its URL.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
#: Each command, and something that its output must hold.
CHECKS = [
    (["demo"], "run_tests"),
    (["scan", "run", "--html", "report.html"], "calls isinstance()"),
    (["compare", "run@:20", "run@61:"], "calls isinstance()"),
    (["sql", "run", "select count(*) + 1 as n from rollouts", "--csv", "-"], "1921"),
    (["doctor", "run"], "DEGENERATE_GROUPS"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true", help="install from git, not from a wheel")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        environment = {**os.environ, "ROLLOUTDIFF_CACHE": str(scratch / "cache")}
        environment.pop("PYTHONPATH", None)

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
        for arguments, expected in CHECKS:
            if expected not in run(program, *arguments):
                sys.exit(f"rolloutdiff {' '.join(arguments)} did not print {expected!r}.")
        if "<svg" not in (scratch / "report.html").read_text(encoding="utf-8"):
            sys.exit("The HTML report has no chart.")
        version = run(scratch / "venv/bin/python", "--version").strip()
        print(f"{len(CHECKS)} commands work from {source.rpartition('/')[2]} on {version}.")


if __name__ == "__main__":
    main()
