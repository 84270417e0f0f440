"""`birdseg search`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from birdseg_transforms.cli.options import (
    EXAMPLES_HELP,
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
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import DEFAULT_THRESHOLD
from birdseg_transforms.queries.filters import DEFAULT_TOP
from birdseg_transforms.review.export_options import Grouping
from birdseg_transforms.wording import counted, duration_text, printable, shown

if TYPE_CHECKING:
    from birdseg_transforms.queries.searching import SearchResult


def search(
    ctx: typer.Context,
    lake: Annotated[str, typer.Argument(help="The lake to search.")],
    output: Annotated[str, typer.Option(callback=not_empty, help="The CSV file to write.")],
    examples: Annotated[list[str] | None, typer.Argument(help=EXAMPLES_HELP)] = None,
    verdicts: Annotated[bool, typer.Option("--verdicts", help="Take the lake's verdicts as examples too.")] = False,
    audio: Annotated[str | None, typer.Option(help="Where the examples' audio is, if not beside the labels.")] = None,
    top: Annotated[int, typer.Option(help="How many hits of each class.")] = DEFAULT_TOP,
    index_only: Annotated[bool, typer.Option("--index-only", help="Open no recording of the lake.")] = False,
    per: Per = Grouping.LABEL,
    label: Labels = None,
    deployment: Deployments = None,
    min_score: MinScore = None,
    max_score: MaxScore = None,
    since: Since = None,
    until: Until = None,
    timezone: Timezone = None,
) -> None:
    """Find where else a sound occurs, from the lake's index, and verify the best hits against the audio."""
    from birdseg_transforms.queries import searching
    from birdseg_transforms.queries.hit_file import require_replaceable, write_hits

    if not examples and not verdicts:
        raise BirdsegError("give examples to search for, or --verdicts to take them from the lake")
    require_replaceable(output, lake, examples or [])
    given = [*(examples or ()), *([lake] if verdicts else [])]
    found = searching.search(lake, given, audio=audio, index_only=index_only, **filters_of(ctx))
    write_hits(output, found.hits)
    print(*_lines(found), f"Wrote {counted(len(found.hits), 'hit')} to {printable(shown(output))}", sep="\n")


def _lines(found: SearchResult) -> Iterator[str]:
    import pyarrow.compute as pc

    yield f"Searched {counted(found.recordings, 'recording')}, {duration_text(found.audio_s)}"
    rows = []
    for label in found.labels:
        hits = found.hits.filter(pc.equal(found.hits["label"], label))
        likely = hits.filter(pc.greater_equal(hits["score"], DEFAULT_THRESHOLD))
        counts = len(hits), hits["verified"].to_pylist().count(True), len(likely), len(likely["deployment"].unique())
        rows.append([*map("{:,}".format, counts), f"{hits['score'][0].as_py():.2f}" if hits else "-", label])
    yield from table_lines(
        ("Hits", "Verified", f"From {DEFAULT_THRESHOLD}", "In deployments", "Best", "Class"), rows, "the file"
    )
    yield ""
    yield from map(printable, found.remarks)
