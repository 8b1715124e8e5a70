"""Writes the catalogue at the end of docs/signatures.md from the signatures themselves."""

from pathlib import Path

from rolloutdiff.signatures.catalogue import describe, markdown
from rolloutdiff.signatures.rules import BUILT_IN

MANUAL = Path(__file__).parent.parent / "docs" / "signatures.md"
MARK = "<!-- The rest of this page is written by scripts/signature_docs.py. -->\n\n"

if __name__ == "__main__":
    head, _ = MANUAL.read_text(encoding="utf-8").split(MARK)
    catalogue = markdown([describe(signature) for signature in BUILT_IN])
    MANUAL.write_text(head + MARK + catalogue, encoding="utf-8")
