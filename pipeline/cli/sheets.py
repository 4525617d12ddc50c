"""A report's rows and sentences as a table, CSV or Markdown.

Tables are laid out here, since they must give up columns to fit, and Rich takes a second for a thousand rows.
"""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from pipeline.cli import output
from pipeline.query.dimensions import NONE
from pipeline.text import markdown_safe, printable, usd

if TYPE_CHECKING:
    from pipeline.query.doubts import Caveats
    from pipeline.query.question import Query

_GAP = 2
_NARROWEST_NAME, _ROOMY_NAME = 8, 26


class Column(NamedTuple):
    key: str
    """Its name in a row, and in CSV."""
    title: str
    show: Callable[[Any], str]
    is_figure: bool = True
    """A figure is never cut. A name may fold."""
    spare: int = 0
    """A narrow table gives up the columns with the highest number first, and never those with 0."""
    is_left: bool = False
    stands_in_for: int = 0
    """It is shown only once the columns with this `spare` are given up."""


def name(key: str, title: str = "", show: Callable[[Any], str] = str, spare: int = 0) -> Column:
    return Column(key, title or key, lambda value: NONE if value is None else show(value), False, spare, is_left=True)


def label(key: str, title: str = "", show: Callable[[Any], str] = str, spare: int = 0) -> Column:
    """A short text, such as a date, that must stay on one line."""
    return Column(key, title or key, lambda value: "" if value is None else show(value), True, spare, is_left=True)


def dollars(key: str, title: str, spare: int = 0) -> Column:
    return Column(key, title, usd, spare=spare)


def count(key: str, title: str, spare: int = 0) -> Column:
    return Column(key, title, "{:,}".format, spare=spare)


def tokens(key: str, title: str, spare: int = 0) -> Column:
    from pipeline.reports.figures import compact

    return Column(key, title, compact, spare=spare)


class Page:
    """Prints in one of the three formats. Beside CSV, sentences go to stderr."""

    def __init__(self, output_format: str) -> None:
        self.format = output_format
        self.width = shutil.get_terminal_size().columns
        self._is_blank = True

    def say(self, *sentences: str, headed: bool = False) -> None:
        """One paragraph, with each sentence on a line of its own. The first may be its heading."""
        if sentences and self.format != "csv":
            self._new_paragraph()
        for number, sentence in enumerate(sentences):
            is_heading = headed and not number
            if self.format == "csv":
                click.echo(printable(sentence), err=True)
            elif self.format == "markdown":
                marks = "**{}**" if is_heading else "- {}" if len(sentences) > 1 else "{}"
                click.echo(marks.format(markdown_safe(sentence)))
            else:
                click.secho(self._wrapped(sentence, "  " if headed and number else ""), bold=is_heading or None)

    def table(
        self, columns: Sequence[Column], rows: Iterable[dict[str, Any]], total: dict[str, Any] | None = None
    ) -> None:
        """A cell that its row lacks is blank. CSV has plain values and no total, so that it can be summed."""
        if self.format == "csv":
            keys = [column.key for column in columns]
            return output.print_csv(keys, ([row.get(key) for key in keys] for row in rows))
        cells = [
            [column.show(row[column.key]) if column.key in row else "" for column in columns]
            for row in (*rows, *([total] if total else []))
        ]
        if total:
            cells[-1][0] = "Total"
        self._new_paragraph()
        if self.format == "markdown":
            figures = [column.title for column in columns if not column.is_left]
            return output.print_markdown([column.title for column in columns], cells, figures=figures)
        return self._draw(columns, [list(map(printable, row)) for row in cells], has_total=bool(total))

    def caveats(self, caveats: Caveats) -> None:
        self.say(*caveats.sentences())

    def nothing(self, query: Query) -> None:
        filters = " and ".join(f"{name} {' or '.join(values)}" for name, values in query.filters.items())
        period = f" ({query.period})" if query.period.since or query.period.until else ""
        self.say(f"No usage was found{f' for {filters}' if filters else ''}{period}.")

    def _wrapped(self, sentence: str, indent: str) -> str:
        from rich.text import Text

        lines = Text(printable(sentence)).wrap(output.console(), max(self.width - len(indent), _NARROWEST_NAME))
        return "\n".join(indent + line.plain.rstrip() for line in lines)

    def _new_paragraph(self) -> None:
        if not self._is_blank:
            click.echo()
        self._is_blank = False

    def _draw(self, columns: Sequence[Column], cells: list[list[str]], *, has_total: bool) -> None:
        from rich.cells import cell_len, chop_cells

        natural = [
            max(map(cell_len, (*column.title.split(), *(row[index] for row in cells))))
            for index, column in enumerate(columns)
        ]
        widths = _fit(columns, natural, self.width)

        def lines(row: Sequence[Sequence[str]]) -> str:
            return "\n".join(
                (" " * _GAP)
                .join(
                    _padded(text, width - cell_len(text), columns[index])
                    for text, (index, width) in zip(texts, widths.items(), strict=True)
                )
                .rstrip()
                for texts in zip_longest(*row, fillvalue="")
            )

        titles = [textwrap.wrap(columns[index].title, width) for index, width in widths.items()]
        height = max(map(len, titles))
        body = [
            lines([[row[at]] if natural[at] <= width else chop_cells(row[at], width) for at, width in widths.items()])
            for row in cells
        ]
        stroke = "─" if "utf" in (sys.stdout.encoding or "").lower() else "-"
        rule = stroke * (sum(widths.values()) + _GAP * (len(widths) - 1))
        click.secho(lines([[""] * (height - len(title)) + title for title in titles]), bold=True)
        click.echo(
            "\n".join([rule, *body[:-1], rule, click.style(body[-1], bold=True)] if has_total else [rule, *body])
        )


def _padded(text: str, room: int, column: Column) -> str:
    return text + " " * room if column.is_left else " " * room + text


def _fit(columns: Sequence[Column], natural: list[int], room: int) -> dict[int, int]:
    """The width of each column that stays. Spare columns go until names are roomy, and then names fold."""

    def excess(longest_name: int) -> int:
        return sum(widths(longest_name).values()) + _GAP * (len(kept) - 1) - room

    def widths(longest_name: int) -> dict[int, int]:
        return {at: natural[at] if columns[at].is_figure else min(natural[at], longest_name) for at in kept}

    kept = [at for at, column in enumerate(columns) if not column.stands_in_for]
    for spare in sorted({column.spare for column in columns} - {0}, reverse=True):
        if excess(_ROOMY_NAME) > 0:
            kept = [
                at
                for at, one in enumerate(columns)
                if one.stands_in_for == spare or (at in kept and one.spare != spare)
            ]
    longest = next((width for width in range(room, _NARROWEST_NAME, -1) if excess(width) <= 0), _NARROWEST_NAME)
    return widths(longest)
