"""Plain tables for the terminal."""

from collections.abc import Iterator, Sequence

from birdseg_transforms.wording import printable

MAX_TABLE_ROWS = 40


def table_lines(header: Sequence[str], rows: Sequence[Sequence[str]], rest_in: str = "--json") -> Iterator[str]:
    """The last column may be long, so it is neither padded nor cut."""
    if not rows:
        return
    shown = [header, *rows[:MAX_TABLE_ROWS]]
    widths = [max(len(row[column]) for row in shown) for column in range(len(header) - 1)]
    yield ""
    for *cells, last in shown:
        yield "  ".join([*map(str.rjust, cells, widths, strict=True), printable(last)])
    if len(rows) > MAX_TABLE_ROWS:
        yield f"and {len(rows) - MAX_TABLE_ROWS:,} more, which {rest_in} lists"
