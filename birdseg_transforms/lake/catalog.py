"""`Lake`: the record in `_birdseg/lake.json` (the catalog), and reading the tables."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from itertools import compress, repeat
from typing import TYPE_CHECKING, Any, Self, cast

import pyarrow as pa
import pyarrow.compute as pc

from birdseg_transforms.analyser import DICTIONARY, TEMPLATE_BANK, Analyser, load_analyser
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.lake import journal, parquet
from birdseg_transforms.lake.arrow import indices_in, rows_where
from birdseg_transforms.lake.format1 import upgraded_record
from birdseg_transforms.lake.layout import (
    CATALOG,
    LAST_RUN,
    LEDGERS,
    MODEL_FILES,
    Part,
    list_parts,
    part_name,
    part_path,
    read_if_there,
    time_in_name,
)
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.schemas import COUNT_COLUMNS, SCHEMAS, WHOLE_TABLES, Status, Table, detection_schema
from birdseg_transforms.method import DEFAULT_THRESHOLD, Method
from birdseg_transforms.storage import Url, canonical_uri, join, read_bytes
from birdseg_transforms.storage.uris import with_login
from birdseg_transforms.wording import some_of

if TYPE_CHECKING:
    from birdseg_transforms.phrases.bank import TemplateBank
    from birdseg_transforms.segmentation.dictionary import Dictionary

FORMAT_VERSION = 2
_COUNTS = pa.schema(map(SCHEMAS[Table.RECORDINGS].field, ["recording_id", *COUNT_COLUMNS.values()]))


@dataclass(frozen=True)
class LakeSettings:
    """`templates_id` is the bank that joined last. `timezone` and `time_pattern` are what all deployments share."""

    method: Method = Method.ADAPTIVE
    dictionary_id: str = ""
    templates_id: str | None = None
    segment_threshold: float = DEFAULT_THRESHOLD
    phrase_threshold: float = DEFAULT_THRESHOLD
    channel: int | None = None
    timezone: str | None = None
    force_timezone: bool = False
    deployment_pattern: str | None = None
    time_pattern: str | None = None


@dataclass(frozen=True)
class Lake:
    uri: str
    settings: LakeSettings
    created_at: datetime
    # When the last run began, and whether it has ended.
    indexed_at: datetime
    finished: bool = True
    # It changes with `--overwrite`, and keeps rows that were staged for another lake out of this one.
    generation: str = ""
    # What an unfinished `--overwrite` asked for, so that the same command carries on.
    overwriting: str | None = None
    models: Sequence[Model] = ()
    # The model behind each table's rows in the batches of format 1.
    format_1_models: Mapping[str, str] = field(default_factory=dict)
    deployments: Sequence[Mapping[str, Any]] = ()
    roots: Sequence[str] = ()
    # The states of parts that were read and found intact.
    checked: Sequence[str] = ()

    @classmethod
    def open(cls, url: Url) -> Self:
        if lake := cls.find(url):
            return lake
        raise BirdsegError(f"{canonical_uri(url)} is not a lake: `birdseg index` makes one")

    @classmethod
    def find(cls, url: Url) -> Self | None:
        uri = canonical_uri(with_login(os.fspath(url)))
        if (data := journal.unwritten(uri).get(CATALOG) or read_if_there(join(uri, CATALOG))) is None:
            return None
        try:
            record = json.loads(data)
            if (version := record.pop("format_version")) > FORMAT_VERSION:
                raise BirdsegError(f"{uri} has format version {version}: upgrade birdseg to use it")
            record = upgraded_record(uri, record) if version == 1 else record
            record["settings"] = LakeSettings(**{**record["settings"], "method": Method(record["settings"]["method"])})
            record["models"] = tuple(Model(**model) for model in record["models"])
            record |= {name: datetime.fromisoformat(record[name]) for name in ("created_at", "indexed_at")}
            return cls(uri, **record)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BirdsegError(
                f"{join(uri, CATALOG)} is damaged: restore it, or delete it and use --overwrite"
            ) from error

    def to_bytes(self) -> bytes:
        record = {"format_version": FORMAT_VERSION, **asdict(self)}
        del record["uri"]
        return json.dumps(record, indent=1, default=datetime.isoformat).encode()

    def with_models(self, models: Iterable[Model]) -> Self:
        models = tuple(models)
        latest = {model.kind: model for model in models if model.current}
        dictionary, bank = latest[DICTIONARY], latest.get(TEMPLATE_BANK)
        named: Any = {
            "method": Method(dictionary.method),
            "dictionary_id": dictionary.id,
            "templates_id": bank and bank.id,
        }
        return replace(self, models=models, settings=replace(self.settings, **named))

    @property
    def tables(self) -> dict[str, pa.Schema]:
        """The tables of detections."""
        own = {model.table: detection_schema(model.table, model.columns) for model in self.models}
        return {table: SCHEMAS[table] for table in COUNT_COLUMNS} | own

    def models_of(self, table: str) -> list[Model]:
        """A bank's weak hits go into `candidates`."""
        own = Table.PHRASES if table == Table.CANDIDATES else table
        return [model for model in self.models if model.table == own]

    @property
    def embedder(self) -> Model | None:
        """The model that gives new recordings their notes."""
        return next((model for model in self.models_of(Table.NOTES) if model.current), None)

    def labels(self, table: str = Table.PHRASES) -> list[str]:
        """The classes that some recording may have been searched for."""
        return list(dict.fromkeys(label for model in self.models_of(table) for label in model.labels))

    def scientific_names(self) -> dict[str, str]:
        """Of the classifiers' labels."""
        pairs = (
            pair
            for model in self.models_of(Table.SPECIES)
            for pair in zip(model.labels, model.scientific_names, strict=True)
        )
        return {label: name for label, name in pairs if name}

    def model(self, name: str) -> Model:
        """By its id, or by its file's name with or without the suffix."""
        named = [model for model in self.models if name in (model.id, model.name, model.name.rpartition(".")[0])]
        if len(named) == 1:
            return named[0]
        choices = ", ".join(map(str, named or self.models))
        raise BirdsegError(
            f"the lake has {'more than one' if named else 'no'} model {name!r}. Give the id of one of {choices}"
        )

    def model_file(self, model_id: str) -> str:
        return join(self.uri, MODEL_FILES, model_id)

    def load(self, model: Model) -> Analyser:
        return load_analyser(model.kind, read_bytes(self.model_file(model.id)), self.model_file(model.id))

    def dictionary(self) -> "Dictionary":
        return cast("Dictionary", self.load(self.model(self.settings.dictionary_id)))

    def templates(self, name: str | None = None) -> "TemplateBank | None":
        """The bank of that name. The name may be left out while the lake has no more than one."""
        banks = [self.model(name)] if name else [model for model in self.models_of(Table.PHRASES) if model.current]
        if len(banks) > 1:
            raise BirdsegError(f"the lake has several template banks: name one of {some_of([b.name for b in banks])}")
        return cast("TemplateBank", self.load(banks[0])) if banks else None

    def last_run(self) -> dict[str, Any] | None:
        """The summary of the last run that finished."""
        try:
            return dict(json.loads(read_if_there(join(self.uri, LAST_RUN)) or b""))
        except ValueError:
            return None

    def parts(self) -> list[Part]:
        """The lake's parts. If a publish was interrupted, they are as they will be once it is finished."""
        return list_parts(self.uri, [Table.RECORDINGS, *self.tables], journal.unwritten(self.uri))

    def is_discarded(self, part: Part) -> bool:
        """Whether it is a batch of format 1 from before an `--overwrite`."""
        return part.is_format_1 and part.name < time_in_name(self.created_at)

    def scan(
        self,
        table: Table | str,
        columns: Sequence[str] | None = None,
        where: pc.Expression | None = None,
        *,
        parts: Iterable[Part] | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Stream a table's rows. A recording's rows follow one another.

        `where` may use any column, and costs least if it needs none but those asked for.
        """
        schema = self.schema(table)
        names = list(columns or schema.names)
        needed = pa.schema(
            one for one in schema if one.name in (*names, "recording_id", "status") or one.name in str(where)
        )
        if table in WHOLE_TABLES:
            stored = self._whole_table(table, needed)
        else:
            chosen = self.parts() if parts is None else parts
            stored = (rows for part in chosen for rows in self.row_groups(part, table, needed))
        for rows in stored:
            yield from (rows if where is None else rows.filter(where)).select(names).to_batches()

    def read(
        self,
        table: Table | str,
        columns: Sequence[str] | None = None,
        where: pc.Expression | None = None,
        *,
        parts: Iterable[Part] | None = None,
    ) -> pa.Table:
        """`scan`, gathered in memory."""
        schema = self.schema(table)
        return pa.Table.from_batches(
            self.scan(table, columns, where, parts=parts), pa.schema(map(schema.field, columns or schema.names))
        )

    def schema(self, table: str) -> pa.Schema:
        if not (schema := {**SCHEMAS, **self.tables}.get(table)):
            raise BirdsegError(f"the lake has no table {table!r}")
        own = self.deployments[0] if table == Table.DEPLOYMENTS and self.deployments else {}
        return pa.schema([*schema, *((name, pa.string()) for name in own if name not in schema.names)])

    def with_format_1_models(self, rows: pa.Table, table: str) -> pa.Table:
        """Rows of format 1, with the column that names their models filled in."""
        name = "models" if table == Table.RECORDINGS else "model"
        if name not in rows.column_names:
            return rows
        if table == Table.RECORDINGS:
            lists = pa.array([sorted(self.format_1_models.values()), []], rows.field(name).type)
            values = lists.take(pc.equal(rows["status"], Status.FAILED.value).cast(pa.int8()))
        else:
            values = pa.repeat(self.format_1_models.get(table, ""), len(rows))
        return rows.set_column(rows.column_names.index(name), rows.field(name), values)

    def _whole_table(self, table: str, schema: pa.Schema) -> Iterator[pa.Table]:
        """A lake of format 1 has no such file."""
        if (data := read_if_there(uri := join(self.uri, part_path(table, part_name(0))))) is not None:
            try:
                yield parquet.read(parquet.open_file(data), schema)
            except parquet.DAMAGE as error:
                cure = "restore it, or delete it and judge your files again" if table == Table.VERDICTS else ""
                raise BirdsegError(f"{uri} is damaged: {cure or '`birdseg index` repairs it'}") from error

    def row_groups(
        self, part: Part, table: str, schema: pa.Schema, groups: Iterator[bool] | None = None
    ) -> Iterator[pa.Table]:
        """One part's rows, in that schema, which has to include `recording_id`.

        `groups` says of each row group in turn whether to read it. The others are not fetched.
        """
        if self.is_discarded(part) or not {Table.RECORDINGS, LEDGERS} & part.files.keys():
            return
        folder: str = Table.RECORDINGS
        try:
            recordings = part.read(folder)
            listed = parquet.read(parquet.open_file(recordings), _COUNTS)
            has_rows = table in COUNT_COLUMNS and pc.sum(listed[COUNT_COLUMNS[table]]).as_py()
            if table not in part.files and not has_rows:
                return
            folder, ids = table, listed["recording_id"].combine_chunks()
            with nullcontext(recordings) if table == Table.RECORDINGS else part.open(table, whole=not groups) as data:
                file = parquet.open_file(data, [one.name for one in schema if pa.types.is_dictionary(one.type)])
                for group in compress(range(file.num_row_groups), groups or repeat(True)):
                    rows = parquet.read(file, schema, group)
                    rows = rows_where(rows, indices_in(rows["recording_id"], ids) >= 0)
                    yield self.with_format_1_models(rows, table) if part.is_format_1 else rows
        except parquet.DAMAGE as error:
            uri = join(self.uri, part_path(folder, part.name))
            raise BirdsegError(f"{uri} is damaged or missing: `birdseg index --verify` repairs it") from error
