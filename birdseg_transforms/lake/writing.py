"""Taking a lake in order to change it, and the steps that record what it is."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import parquet
from birdseg_transforms.lake.catalog import Lake
from birdseg_transforms.lake.deployments import DeploymentList
from birdseg_transforms.lake.journal import Journal, Step
from birdseg_transforms.lake.layout import CATALOG, PART_FILE, Part, files_in, part_name, part_path, read_if_there
from birdseg_transforms.lake.lease import lease
from birdseg_transforms.lake.parts import Contents, steps_to_write
from birdseg_transforms.lake.schemas import SCHEMAS, WHOLE_TABLES, Table
from birdseg_transforms.storage import canonical_uri, exists, is_folder, is_local, join


@contextmanager
def writing(lake_uri: str) -> Iterator[Journal]:
    """Hold the lake, and first finish what the last writer left."""
    with lease(lake_uri) as check:
        journal = Journal(lake_uri, check)
        journal.finish()
        yield journal


def require_own_files(lake: Lake, *, is_new: bool = False) -> None:
    """Refuse files in a table's folder that birdseg did not write: a query would read them as rows."""
    tables = {*SCHEMAS, *lake.tables}
    for folder in (lake.uri, *(join(lake.uri, table) for table in tables)) if is_new and is_local(lake.uri) else ():
        if exists(folder) and not is_folder(folder):  # In this order, as another run may be making it.
            raise BirdsegError(
                f"{canonical_uri(folder)} is a file, where a lake needs a folder: choose another --output"
            )
    for table in sorted(tables):
        for name, file in files_in(lake.uri, table).items():
            if is_new and table not in WHOLE_TABLES and not PART_FILE.fullmatch(name):
                raise BirdsegError(f"{lake.uri} is not a lake, and already holds {file.uri}: choose another --output")
            if name.endswith(".parquet") and not PART_FILE.fullmatch(name):
                raise BirdsegError(
                    f"{file.uri} was not written by birdseg, and a query would count its rows too: "
                    "move it out of the table. birdseg keeps the number of files small by itself"
                )


def steps_to_start(lake: Lake, discarded: Collection[Part] = ()) -> list[Step]:
    """An empty lake, in place of these parts. Query engines refuse a table without files."""
    empty, _ = steps_to_write(lake, part_name(0), Contents([], {}), [])
    return [*steps_to_clear(empty, discarded), *steps_to_record(lake, ())]


def steps_to_clear(empty: list[Step], parts: Collection[Part]) -> list[Step]:
    """Write an empty part and delete these, `recordings` first."""
    paths = sorted({part_path(folder, part.name) for part in parts for folder in part.files} - dict(empty).keys())
    steps: list[Step] = [*empty, *((path, None) for path in paths)]
    return sorted(steps, key=lambda step: not step[0].startswith(f"{Table.RECORDINGS}/"))


def steps_to_record(lake: Lake, deployments: Collection[str] | None = None) -> list[Step]:
    """The catalog and its tables, as far as they have changed. `deployments` are the lake's, if they are known."""
    described = ("name", "kind", "labels", "threshold")
    models = [
        {"model": model.id, **{name: getattr(model, name) for name in described}, "replaced": not model.current}
        for model in lake.models
    ]
    tables = {Table.MODELS: models} | (
        {}
        if deployments is None
        else {Table.DEPLOYMENTS: list(map(dict, DeploymentList(lake.deployments).table(deployments)))}
    )
    files = {
        part_path(table, part_name(0)): parquet.encode(
            lake.schema(table), [pa.Table.from_pylist(rows, lake.schema(table))]
        )
        for table, rows in tables.items()
    }
    files[CATALOG] = lake.to_bytes()
    return [(path, data) for path, data in files.items() if data != read_if_there(join(lake.uri, path))]
