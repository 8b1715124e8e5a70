"""The commands that describe the tool itself: `signatures` and `schema`."""

from __future__ import annotations

from typing import Any

import click

from rolloutdiff.cli import flags, streams
from rolloutdiff.cli.outputs import STDOUT, Outputs, save


@click.command(cls=flags.Command)
@click.argument("signature_id", metavar="[ID]", required=False)
@flags.writing(json="the explanations as JSON", markdown="the explanations as Markdown")
def signatures(signature_id: str | None, **given: Any) -> None:
    """List the known failure signatures, or explain one.

    \b
      rolloutdiff signatures
      rolloutdiff signatures ENTROPY_COLLAPSE
    """
    outputs = Outputs.take(given)
    from rolloutdiff.report.json import to_json
    from rolloutdiff.report.terminal import doctor
    from rolloutdiff.report.terminal.behaviours import print_next
    from rolloutdiff.signatures import catalogue

    found = catalogue.explain(signature_id)
    outputs.write(json=lambda: to_json(found), markdown=lambda: catalogue.markdown(found))
    if outputs.uses_stdout:
        return
    page = streams.new_page()
    if signature_id is None:
        doctor.print_catalogue(page, found)
        print_next(page, streams.command("signatures", found[0].id))
    else:
        doctor.print_signature(page, found[0])
    streams.write(page)


@click.command(cls=flags.Command)
@click.argument("name", required=False)
@flags.writing(json="the schemas to a file")
def schema(name: str | None, **given: Any) -> None:
    """Print the JSON Schemas of the rollout table and the results.

    NAME is rollout, or a command that writes JSON: scan, compare, doctor, evaluate, watch, show,
    ingest or signatures. Without one, all are printed as one object, by name.

    \b
      rolloutdiff schema scan
    """
    outputs = Outputs.take(given)
    from rolloutdiff.report.json import to_json
    from rolloutdiff.report.schemas import json_schema

    save(outputs.paths.get("json", STDOUT), to_json(json_schema(name)))
