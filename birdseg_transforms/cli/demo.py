"""`birdseg demo`"""

import csv
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from birdseg_transforms.errors import BirdsegError

_NOTICE_FILE = "SYNTHETIC.txt"
_NOTICE = "Every sound here is synthetic, written by `birdseg demo`. The scores say nothing about real birds.\n"


def demo(
    ctx: typer.Context,
    output: Annotated[Path, typer.Option(help="The folder to work in.", file_okay=False)] = Path("birdseg-demo"),
) -> None:
    """Write a small synthetic archive, and find its songs in two ways: from examples, and with no labels at all."""
    from birdseg_transforms import storage
    from birdseg_transforms.synthetic.archive import demo_files

    if output.exists() and any(output.iterdir()) and not (output / _NOTICE_FILE).exists():
        raise BirdsegError(f"{output} holds other files: choose an empty folder with --output")
    storage.write_bytes(output / _NOTICE_FILE, _NOTICE.encode())
    for name, content in demo_files():
        storage.write_bytes(output / name, content)
    print(f"Wrote a synthetic archive with known answers to {output / 'archive'}")

    _from_examples(partial(_run, ctx), output)
    _from_nothing(partial(_run, ctx), output)
    print(f"\n{_NOTICE}", end="")


def _from_examples(run: Callable[..., None], output: Path) -> None:
    templates, lake = output / "songs.templates", output / "lake"
    run("train", "templates", output / "examples/labels.csv", "--output", templates)
    run("index", output / "archive", "--templates", templates, "--output", lake, "--timezone", "UTC", "--overwrite")
    run("evaluate", lake, output / "truth.csv", "--complete-labels")
    run("report", lake, "--output", output / "report.html")


def _from_nothing(run: Callable[..., None], output: Path) -> None:
    lake, types, named = output / "second-lake", output / "types.csv", output / "named.csv"
    print("\nNow the same archive again, as if nobody had marked an example.")
    run("index", output / "archive", "--output", lake, "--timezone", "UTC", "--overwrite")
    run("discover", lake, "--output", types, "--top", "10")
    run("report", lake, "--show", types, "--output", output / "types.html")
    _name_types(types, output / "truth.csv", named)
    print(f"\nOn that page you would name the types and save them. Here the truth has named the songs: {named}")
    run("search", lake, named, "--output", output / "hits.csv", "--index-only")
    run("train", "templates", named, "--output", output / "named.templates")
    run("index", output / "archive", "--templates", output / "named.templates", "--output", lake)
    run("evaluate", lake, output / "truth.csv", "--complete-labels")


def _name_types(types: Path, truth: Path, named: Path) -> None:
    """Each type of song takes the name that the truth gives to its most typical member."""
    members, songs = (list(csv.DictReader(path.read_text("utf-8").splitlines())) for path in (types, truth))
    names: dict[str, str] = {}
    for member in (member for member in members if member["label"].startswith("song")):
        middle_s = (float(member["start_s"]) + float(member["end_s"])) / 2
        for song in songs:
            if member["file"].endswith(song["file"]) and float(song["start_s"]) < middle_s < float(song["end_s"]):
                names.setdefault(member["label"], song["label"])
    with named.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(members[0]))
        writer.writeheader()
        writer.writerows({**one, "label": names[one["label"]]} for one in members if one["label"] in names)


def _run(ctx: typer.Context, *words: str | Path) -> None:
    """Show a command as a user would type it, and run it."""
    arguments = [f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word) for word in words]
    typer.secho(f"\n$ birdseg {shlex.join(arguments)}", bold=True)
    ctx.find_root().command.main(arguments, standalone_mode=False)
