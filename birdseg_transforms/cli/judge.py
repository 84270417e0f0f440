"""`birdseg judge`"""

from typing import Annotated

import typer

from birdseg_transforms.cli.options import not_empty
from birdseg_transforms.cli.summaries import verdicts_text
from birdseg_transforms.wording import counted, printable


def judge(
    lake: Annotated[str, typer.Argument(help="The lake whose hits were judged.")],
    verdicts: Annotated[
        list[str], typer.Argument(callback=not_empty, help="Files that the report saved, or label files with verdicts.")
    ],
) -> None:
    """Store verdicts in a lake, for `report`, `train`, `search`, `evaluate` and `export`."""
    from birdseg_transforms.review import judging

    done = judging.store_verdicts(lake, verdicts)
    replaced = f", in place of {done.replaced:,} earlier" if done.replaced else ""
    known = f". Known already: {done.known:,}" if done.known else ""
    print(f"Stored {counted(done.added, 'new verdict')}{replaced}{known}")
    print(f"The lake holds {verdicts_text(done.held)}", *map(printable, done.notes), sep="\n")
