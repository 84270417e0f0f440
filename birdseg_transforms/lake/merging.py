"""The rules by which staged rows take the place of published ones. No row gives way to a transient failure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from birdseg_transforms.audio.metadata import Metadata, read_metadata
from birdseg_transforms.lake.identity import audio_of, content_of
from birdseg_transforms.lake.models import Model
from birdseg_transforms.lake.placement import MOVED_FROM, Timing, clock_columns
from birdseg_transforms.lake.rows import RecordingRows, Row
from birdseg_transforms.lake.staging import Move
from birdseg_transforms.storage import path_of

# A move, or all the recordings of one stored file.
Edit = Move | Sequence[RecordingRows]
# By URI.
Recordings = dict[str, RecordingRows]

# What a recording keeps when its file changes.
LASTING = ("recording_id", *Timing._fields)


@dataclass
class Merger:
    """Applies staged edits to the recordings of a part.

    `kept` gathers a cause for each file that failed this time, and so keeps its old rows. `displaced` gathers the good
    rows that were dropped because their file is now damaged, or has left its container.
    """

    models: Mapping[str, Model]
    new_id: Callable[[str], str]
    kept: list[str] = field(default_factory=list)
    displaced: list[RecordingRows] = field(default_factory=list)

    def merge(self, results: Sequence[RecordingRows], edits: Iterable[Edit]) -> list[RecordingRows]:
        sources: dict[str, Recordings] = defaultdict(dict)
        for result in results:
            sources[result.source][result.row["uri"]] = result
        for edit in edits:
            if not isinstance(edit, Move):
                sources[edit[0].source] = self._merged(sources[edit[0].source], edit)
            elif _may_move(edit, sources):
                moved = [_moved(result, edit) for result in sources.pop(edit.old).values()]
                sources[edit.uri] = {result.row["uri"]: result for result in moved}
        merged = self._with_own_ids(results, [one for recordings in sources.values() for one in recordings.values()])
        lasting = {result.row["recording_id"] for result in merged if result.readable}
        self.displaced += [
            result for result in results if result.readable and result.row["recording_id"] not in lasting
        ]
        return merged

    def _with_own_ids(self, before: Sequence[RecordingRows], after: list[RecordingRows]) -> list[RecordingRows]:
        """Where files have taken one another's names, an id follows the audio and not the name."""
        old, new = ({one.row["recording_id"]: audio_of(one.row) for one in results} for results in (before, after))
        owners = {audio: one for one, audio in old.items() if audio and new.get(one) != audio}
        heirs = {one: owners.pop(audio) for one, audio in new.items() if audio in owners and old.get(one) != audio}
        given = set(heirs.values())
        for number, result in enumerate(after):
            if (one := result.row["recording_id"]) in heirs or one in given:
                after[number] = result.with_row({"recording_id": heirs.get(one) or self.new_id(result.row["uri"])})
        return after

    def _merged(self, old: Recordings, new: Sequence[RecordingRows]) -> Recordings:
        good = {uri: result for uri, result in old.items() if result.readable}
        unchanged = {uri for uri, result in good.items() if _content(result) == _content(new[0])}
        if not unchanged and any(result.row["indexed_at"] > new[0].row["indexed_at"] for result in good.values()):
            return old
        if good and any(result.is_transient_failure and result.row["uri"] == result.source for result in new):
            self.kept.append(_cause(next(result for result in new if result.is_transient_failure)))
            return old
        merged = {uri: good[uri] for uri in unchanged}
        for result in new:
            uri = result.row["uri"]
            if uri in unchanged and result.readable:
                merged[uri] = self._joined(good[uri], result)
            elif uri in unchanged or (uri in good and result.is_transient_failure):
                merged[uri] = good[uri]
                self.kept.append(_cause(result))
            elif uri in old:
                merged[uri] = result.with_row({name: old[uri].row.get(name) for name in LASTING})
            else:
                merged[uri] = result.with_row({"recording_id": self.new_id(uri)})
        return merged

    def _joined(self, old: RecordingRows, new: RecordingRows) -> RecordingRows:
        """Add the rows of more models to a recording whose audio has not changed."""
        renewed = {label for one in new.found for label in self.models[one].labels}
        unheard = {*(old.row["unheard_labels"] or ())} - renewed | {*(new.row["unheard_labels"] or ())}
        seen = {name: new.row[name] for name in ("change_stamp", "member_fingerprint")}
        return RecordingRows({**old.row, **seen, "unheard_labels": sorted(unheard) or None}, {**old.found, **new.found})


def without_outgoing_models(result: RecordingRows, models: Mapping[str, Model]) -> RecordingRows:
    """Without the rows of a model that was removed, or whose successor has analysed the recording."""
    row, found = result
    staying = [one for one in found if not models[one].removed and found.keys().isdisjoint(models[one].replaced_by)]
    if len(staying) == len(found):
        return result
    labels = {label for one in staying for label in models[one].labels}
    unheard = [label for label in row["unheard_labels"] or () if label in labels]
    return RecordingRows({**row, "unheard_labels": unheard or None}, {one: found[one] for one in staying})


def _cause(failure: RecordingRows) -> str:
    return f"{failure.row['uri']}: {failure.row['problem']}"


def _content(result: RecordingRows) -> tuple[str, str]:
    return result.row["source_version"], content_of(result.row["fingerprint"])


def _may_move(move: Move, sources: Mapping[str, Recordings]) -> bool:
    """Another run may have changed either place since the move was seen."""
    contents = {content_of(result.row["fingerprint"]) for result in sources.get(move.old, {}).values()}
    return contents == {content_of(move.fingerprint)} and (move.uri == move.old or not sources.get(move.uri))


def _moved(result: RecordingRows, move: Move) -> RecordingRows:
    """The recording under its new URI. A time, recorder or position from the old name gives way to the new name's."""
    uri = result.row["uri"].removesuffix(move.old) + move.uri
    columns: Row = {
        "uri": uri,
        "source_version": move.version,
        "change_stamp": move.change_stamp,
        MOVED_FROM: result.row,
    }
    if result.readable and uri != result.row["uri"]:
        named = (metadata_columns(read_metadata(path_of(one), {})) for one in (result.row["uri"], uri))
        for was, now in zip(*named, strict=True):
            if any(now.values()) and was.items() <= result.row.items():
                columns |= now
    return result.with_row(columns)


def metadata_columns(metadata: Metadata) -> list[Row]:
    """A recording's metadata as columns, in groups that are only ever replaced together."""
    return [
        clock_columns(metadata.clock),
        {"recorder_id": metadata.recorder_id},
        {"latitude": metadata.latitude, "longitude": metadata.longitude},
    ]
