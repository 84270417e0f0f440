"""`birdseg discover`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from birdseg_transforms.cli.options import (
    Deployments,
    Labels,
    MaxScore,
    MinScore,
    Per,
    Since,
    Timezone,
    Until,
    filters_of,
    not_empty,
)
from birdseg_transforms.cli.tables import table_lines
from birdseg_transforms.queries.filters import DEFAULT_TOP
from birdseg_transforms.review.export_options import Grouping
from birdseg_transforms.wording import counted, printable, shown

if TYPE_CHECKING:
    from birdseg_transforms.queries.discovering import Discovered


def discover(
    ctx: typer.Context,
    lake: Annotated[str, typer.Argument(help="The lake to look through.")],
    output: Annotated[str, typer.Option(callback=not_empty, help="The CSV file to write.")],
    top: Annotated[int, typer.Option(help="How many members of each type, the most typical first.")] = DEFAULT_TOP,
    songs: Annotated[bool, typer.Option(help="Keep a song that repeats whole, and do not list its notes.")] = True,
    per: Per = Grouping.LABEL,
    label: Labels = None,
    deployment: Deployments = None,
    min_score: MinScore = None,
    max_score: MaxScore = None,
    since: Since = None,
    until: Until = None,
    timezone: Timezone = None,
) -> None:
    """Group the lake's notes and songs into types, without labels or audio."""
    from birdseg_transforms.queries import discovering
    from birdseg_transforms.queries.hit_file import require_replaceable, write_hits

    require_replaceable(output, lake)
    found = discovering.discover(lake, songs=songs, **filters_of(ctx))
    write_hits(output, found.members)
    print(*_lines(found), f"Wrote {counted(len(found.members), 'member')} to {printable(shown(output))}", sep="\n")
    if found.types:
        print("`birdseg report` with --show lets you hear and name them")


def _lines(found: Discovered) -> Iterator[str]:
    sample = f", an even sample of {found.all_notes:,}. Counts and sites are the sample's" if found.is_sample else ""
    yield f"Found {counted(len(found.types), 'type')} among {counted(found.notes, 'note')}{sample}"
    rows = [
        (f"{one.count:,}", f"{one.low_hz:.0f}-{one.high_hz:.0f}", f"{one.length_s:.2f}", f"{one.sites:,}", one.label)
        for one in found.types
    ]
    yield from table_lines(("Count", "Band, Hz", "Length, s", "Sites", "Type"), rows, "the file")
    yield ""
    yield from map(printable, found.remarks)
