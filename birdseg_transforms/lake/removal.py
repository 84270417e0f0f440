"""Taking rows out of a lake, which happens only when the user asks."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow.compute as pc

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.deployments import name_parts
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.outline import model_counts
from birdseg_transforms.lake.publisher import Publisher
from birdseg_transforms.lake.publishing import publish
from birdseg_transforms.lake.reuniting import reunite
from birdseg_transforms.lake.schemas import Table
from birdseg_transforms.lake.staging import others_staged
from birdseg_transforms.lake.writing import steps_to_record, writing
from birdseg_transforms.storage import Unavailable, delete, exists, is_local
from birdseg_transforms.storage.concurrency import concurrently
from birdseg_transforms.storage.uris import WEB_SCHEMES, container_of, split_scheme
from birdseg_transforms.wording import some_of


def remove_model(lake: Lake, name: str, *, dry_run: bool = False) -> tuple[Model, int]:
    """Returns the model, and the number of recordings that it had analysed."""
    with _published(lake, dry_run=dry_run) as publisher:
        lake = publisher.lake if publisher else lake
        if (model := lake.model(name)).id == lake.settings.dictionary_id:
            raise BirdsegError("a lake needs its dictionary: `birdseg index --dictionary FILE --replace` changes it")
        count = sum(model_counts(rows)[model.id] for rows in lake.scan(Table.RECORDINGS, ["models"]))
        if publisher:
            publisher.retire(model)
        return model, count


def remove_deployment(lake: Lake, name: str, *, dry_run: bool = False) -> tuple[str, int]:
    """A folder may be given by its last parts. Returns its full name, and the number of recordings."""
    with _published(lake, dry_run=dry_run) as publisher:
        rows, parts = lake.read(Table.RECORDINGS, ["uri", "deployment"]), name_parts(name)
        known = sorted(rows["deployment"].unique().to_pylist())
        named = [name] if name in known else [one for one in known if parts and name_parts(one)[-len(parts) :] == parts]
        if len(named) != 1:
            amount = "more than one" if named else "no"
            raise BirdsegError(f"the lake has {amount} deployment {name!r}. It has {some_of(named or known) or 'none'}")
        chosen = {*rows.filter(pc.field("deployment") == named[0])["uri"].to_pylist()}
        if publisher:
            remove_recordings(publisher, chosen)
        return named[0], len(chosen)


def remove_absent(lake: Lake, *, dry_run: bool = False) -> int:
    """Remove the recordings whose audio is gone. Returns their number."""
    with _published(lake, dry_run=dry_run) as publisher:
        uris = lake.read(Table.RECORDINGS, ["uri"])["uri"].to_pylist()
        sources = list({*map(container_of, uris)})
        there = concurrently(_may_exist, sources, remote=not all(map(is_local, sources)))
        if sources and not any(there):
            raise BirdsegError("no recording is where it was, so nothing was removed: is the archive mounted?")
        absent = {source for source, is_there in zip(sources, there, strict=True) if not is_there}
        chosen = {uri for uri in uris if container_of(uri) in absent}
        if publisher:
            remove_recordings(publisher, chosen)
        return len(chosen)


def remove_recordings(publisher: Publisher, uris: Collection[str]) -> None:
    for name in sorted({*publisher.parts_holding({container_of(uri) for uri in uris}).values()}):
        publisher.rewrite(name, lambda results: [one for one in results if one.row["uri"] not in uris])


@contextmanager
def _published(lake: Lake, *, dry_run: bool) -> Iterator[Publisher | None]:
    """Hold the lake, with nothing left staged that could bring removed rows back. Yields None in a dry run.

    Staged rows are published first. Those of an unfinished `--overwrite` are deleted afterwards.
    """
    if dry_run:
        yield None
        return
    with writing(lake.uri) as journal:
        publisher = Publisher(Lake.open(lake.uri), journal)
        journal.commit(steps_to_record(publisher.lake))  # Release 0.1 must not meet parts.
        publish(publisher)
        reunite(publisher)
        publisher.record()
        yield publisher
        for uri in others_staged(publisher.lake):
            delete(uri)
        publisher.record()


def _may_exist(uri: str) -> bool:
    """Without the query that the lake did not keep, a web server's answer says nothing."""
    try:
        return split_scheme(uri)[0] in WEB_SCHEMES or exists(uri)
    except Unavailable:
        return True
