"""Writes docs/tables.md from the schemas: `python -m tests.docs.tables`."""

from pathlib import Path

from pipeline.sql import VIEWS
from warehouse import layout
from warehouse.schema import EVENTS, PRICED_EVENTS

PAGE = Path(__file__).parents[2] / "docs/tables.md"
_INTRODUCTION = """\
# Tables

Each table is plain Parquet below the warehouse's folder, and a view of the same name in `spendlake sql`.
[Queries](queries.md) has examples. An unknown cost is null, never 0. The six token columns do not overlap, so they
can be added.

This page is generated from the schemas by `python -m tests.docs.tables`.
"""
_FILES = {
    "events": layout.events_file("YYYY-MM-DD", "AGENT"),
    "priced_events": layout.priced_file("YYYY-MM", "AGENT"),
    "prices": layout.prices_file("VERSION"),
}


def render():
    sections = [_INTRODUCTION]
    for table in VIEWS:
        inherited = EVENTS.columns if table is PRICED_EVENTS else ()
        lines = [f"## `{table.name}`", "", table.description, ""]
        lines += [f"Files: `{_FILES.get(table.name, layout.mart_file(table.name))}`.", ""]
        lines += ["It has every column of `events`, and these.", ""] if inherited else []
        lines += ["| column | type | meaning |", "| --- | --- | --- |"]
        lines += [f"| `{c.name}` | `{c.kind}` | {c.description} |" for c in table.columns if c not in inherited]
        sections.append("\n".join(lines) + "\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
