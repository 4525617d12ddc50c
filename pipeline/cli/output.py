"""Rows as a table, JSON, CSV or Markdown. Text from logs stays text in each."""

from __future__ import annotations

import csv
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pipeline.text import markdown_safe, printable, spreadsheet_safe

if TYPE_CHECKING:
    from rich.console import Console

F = TypeVar("F", bound=Callable[..., Any])
Row = Sequence[object]
_NARROWEST_NAME = 8


def format_option(*formats: str) -> Callable[[F], F]:
    """`--format`, passed as `output_format`. The first is the default."""
    choice = click.Choice(formats, case_sensitive=False)
    return click.option("--format", "output_format", type=choice, default=formats[0], show_default=True)


def console() -> Console:
    """It reads no markup, so that a name in square brackets stays a name."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    """A sentence on stdout, wrapped to the terminal."""
    console().print(printable(text))


def print_json(value: object) -> None:
    import msgspec

    encoded = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode(value)
    click.echo(msgspec.json.format(encoded))


def print_csv(header: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in (header, *rows):
        cells = [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
        if sys.stdout.isatty():
            cells = [printable(cell) if isinstance(cell, str) else cell for cell in cells]
        writer.writerow(cells)


def print_markdown(header: Sequence[str], rows: Iterable[Row], *, figures: Collection[str] = ()) -> None:
    def line(cells: Iterable[str]) -> None:
        click.echo(f"| {' | '.join(cells)} |")

    line(map(markdown_safe, header))
    line("---:" if name in figures else "---" for name in header)
    for row in rows:
        line(markdown_safe(_shown(cell)) for cell in row)


def print_table(
    header: Sequence[str],
    rows: Iterable[Row],
    *,
    figures: Collection[str] = (),
    title: str | None = None,
    footer: Row | None = None,
) -> None:
    """Names fold to fit the terminal. The columns named in `figures` are never cut, even if the table overflows."""
    from rich import box
    from rich.cells import cell_len
    from rich.table import Table

    body = [[printable(_shown(cell)) for cell in row] for row in (*rows, *([footer] if footer else []))]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    least = 0
    for index, name in enumerate(header):
        widest = max(cell_len(text) for text in (*(row[index] for row in body), *name.split(), ""))
        is_figure = name in figures
        width = widest if is_figure else min(widest, _NARROWEST_NAME)
        justify: Any = "right" if is_figure else "left"
        table.add_column(printable(name), justify=justify, overflow="fold", width=width if is_figure else None)
        least += width + 2
    for number, row in enumerate(body, 1):
        table.add_row(*row, style="bold" if footer and number == len(body) else None)
    screen = console()
    screen.width = max(screen.width, least - 2)
    if title:
        screen.print(printable(title), style="bold")
    screen.print(table)


def _shown(cell: object) -> str:
    return "" if cell is None else str(cell)
