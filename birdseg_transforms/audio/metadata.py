"""When, where and by what a recording was made, from its header and its name."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from birdseg_transforms.audio.names import read_name
from birdseg_transforms.audio.timing import Clock, clock_of

_MAX_ID_LENGTH = 100

_TIMESTAMP = re.compile(r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d)(\.\d{1,9})?(.*)")
_AUDIOMOTH_TIME = re.compile(r"Recorded at (\d\d):(\d\d):(\d\d)(\.\d{1,6})? (\d\d)/(\d\d)/(\d{4}) \((UTC[^)]{0,8})\)")
_AUDIOMOTH_ID = re.compile(r"AudioMoth ([0-9A-F]{16})")
# The position is the first fix of a GPS, or else the one that the user set.
_WAMD_FIELDS = {0x01: "model", 0x02: "serial", 0x05: "timestamp", 0x06: "position", 0x14: "set position"}

_Coordinates = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Metadata:
    clock: Clock | None = None
    recorder_id: str | None = None
    latitude: float | None = None
    longitude: float | None = None


def read_metadata(path: str, tags: Mapping[str, bytes]) -> Metadata:
    """Combine the `guano`, `comment`, `artist` and `wamd` tags and the path. Whatever cannot be read is left out."""
    comment = _text(tags.get("comment", b""))
    sources = [
        _from_guano(_text(tags.get("guano", b""))),
        _from_audiomoth(comment, _text(tags.get("artist", b""))),
        _from_wamd(tags.get("wamd", b"")),
        _from_name(path),
    ]
    clocks = [source.clock for source in sources if source.clock]
    placed = next((source for source in sources if source.latitude is not None), Metadata())
    return Metadata(
        min(clocks, key=lambda clock: clock.utc_offset_s is None, default=None),
        next((source.recorder_id for source in sources if source.recorder_id), None),
        placed.latitude,
        placed.longitude,
    )


def _from_name(path: str) -> Metadata:
    clock, recorder, place = read_name(path)
    return _metadata(clock, recorder, _position(*place) if place else None)


def _from_guano(text: str) -> Metadata:
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}
    latitude, _, longitude = fields.get("Loc Position", "").partition(" ")
    clock = _timestamp(fields.get("Timestamp", ""), "guano")
    return _metadata(clock, fields.get("Serial", ""), _position(latitude, longitude))


def _from_audiomoth(comment: str, artist: str) -> Metadata:
    clock = None
    if time := _AUDIOMOTH_TIME.search(comment):
        hour, minute, second, fraction, day, month, year, offset = time.groups("")
        clock = clock_of([year, month, day, hour, minute, second, fraction], offset, "audiomoth")
    recorder = _AUDIOMOTH_ID.search(comment) or _AUDIOMOTH_ID.search(
        artist
    )  # A deployment's id takes its place in the comment.
    return _metadata(clock, recorder[1] if recorder else "", None)


def _from_wamd(chunk: bytes) -> Metadata:
    fields, offset = dict.fromkeys(_WAMD_FIELDS.values(), ""), 0
    while offset + 6 <= len(chunk):
        key, size = struct.unpack_from("<HI", chunk, offset)
        if key in _WAMD_FIELDS:
            fields[_WAMD_FIELDS[key]] = _text(chunk[offset + 6 : offset + 6 + size])
        offset += 6 + size
    match [part.strip() for part in (fields["position"] or fields["set position"]).split(",")]:
        case [_, latitude, "N" | "S" as north, longitude, "E" | "W" as east, *_]:
            position = _position(("-" if north == "S" else "") + latitude, ("-" if east == "W" else "") + longitude)
        # The Echo Meter app drops the longitude's sign here.
        case [_, latitude, longitude, *_] if not fields["model"].startswith("Echo Meter"):
            position = _position(latitude, longitude)
        case _:
            position = None
    return _metadata(_timestamp(fields["timestamp"], "wamd"), fields["serial"], position)


def _metadata(clock: Clock | None, recorder_id: str, position: _Coordinates | None) -> Metadata:
    plausible = recorder_id.isprintable() and 0 < len(recorder_id) <= _MAX_ID_LENGTH
    return Metadata(clock, recorder_id if plausible else None, *(position or (None, None)))


def _timestamp(text: str, source: str) -> Clock | None:
    if not (match := _TIMESTAMP.fullmatch(text)):
        return None
    *fields, offset = match.groups("")
    return clock_of(fields, offset, source)


def _position(latitude: str, longitude: str) -> _Coordinates | None:
    try:
        north, east = float(latitude), float(longitude)
    except ValueError:
        return None
    # A receiver without a fix reports 0, 0.
    return (north, east) if abs(north) <= 90 and abs(east) <= 180 and (north or east) else None


def _text(tag: bytes) -> str:
    return tag.decode(errors="replace").strip("\0 \r\n")
