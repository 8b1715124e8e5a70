"""Photograph an HTML report, or the viewer, in headless Chromium.

    python scripts/screenshot.py                       remake docs/report.png and docs/viewer.png
    python scripts/screenshot.py REPORT.html OUT.png [--width 390] [--dark] [--full]

Needs the `dev` extra, and Chromium on PATH or named by ROLLOUTDIFF_BROWSER.
"""

from __future__ import annotations

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from PIL import Image
from playwright.sync_api import Browser, sync_playwright

ROOT = Path(__file__).resolve().parent.parent
SAMPLE, VIEWED_SAMPLE = "data-samples/trl-hack", "data-samples/trl-gush"
#: Chromium otherwise calls home as it starts.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--disable-lcd-text",
]


def find_chromium() -> str | None:
    names = [os.environ.get("ROLLOUTDIFF_BROWSER"), "chromium", "chromium-browser", "google-chrome"]
    return next((path for name in names if name and (path := shutil.which(name))), None)


@contextmanager
def chromium(path: str) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def photograph(browser: Browser, address: str, image: Path, options: argparse.Namespace) -> None:
    page = browser.new_page(
        viewport={"width": options.width, "height": options.height},
        device_scale_factor=options.scale,
        color_scheme="dark" if options.dark else "light",
    )
    page.goto(address)
    whole = Image.open(io.BytesIO(page.screenshot(full_page=options.full))).convert("RGB")
    small = whole.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(image, optimize=True)


def scan_sample(folder: Path) -> Path:
    report = folder / "report.html"
    command = ["scan", SAMPLE, "--html", str(report)]
    subprocess.run([sys.executable, "-m", "rolloutdiff", *command], cwd=ROOT, check=True)
    return report


@contextmanager
def view_sample() -> Iterator[str]:
    """The address of a late step's rollouts that have the first event."""
    command = [sys.executable, "-m", "rolloutdiff", "view", VIEWED_SAMPLE, "--no-browser"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            origin, token = viewer.stdout.readline().strip().split("/?")
            with build_opener(ProxyHandler({})).open(f"{origin}/?{token}") as overview:
                event = re.search(r"has=(e_\w+)", overview.read().decode())[1]
            yield f"{origin}/rollouts?has={event}&steps=61:65&sort=-edge&{token}"
        finally:
            viewer.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", nargs="?", type=Path)
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("--width", type=int, default=1080)
    parser.add_argument("--height", type=int, default=760)
    parser.add_argument("--scale", type=float, default=1.5, help="image pixels to a page pixel")
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--full", action="store_true", help="the whole page, not the first screen")
    options = parser.parse_args()
    if options.report and not options.image:
        parser.error("name the image to write")
    path = find_chromium()
    if path is None:
        parser.error("no Chromium on PATH: install it, or set ROLLOUTDIFF_BROWSER")
    with tempfile.TemporaryDirectory() as folder, chromium(path) as browser:
        os.environ["ROLLOUTDIFF_CACHE"] = folder  # A --store would show in the picture.
        report = options.report or scan_sample(Path(folder))
        image = options.image or ROOT / "docs" / "report.png"
        photograph(browser, report.resolve().as_uri(), image, options)
        if not options.report:
            with view_sample() as address:
                photograph(browser, address, ROOT / "docs" / "viewer.png", options)


if __name__ == "__main__":
    main()
