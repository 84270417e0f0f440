"""The time, recorder and position in a recording's path. A name that can be read in two ways gives no time."""

import posixpath
import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

from birdseg_transforms.audio.formats import without_packing
from birdseg_transforms.audio.timing import Clock, clock_of, parse_offset
from birdseg_transforms.errors import BirdsegError

FROM_NAME, FROM_PATTERN = "filename", "pattern"
# What `export --format clips` writes above its clips, and adds to the name of a clip's source.
CLIP_LIST_NAME = "clips.csv"
CLIP_ENDING = re.compile(r"_\d{5,}\.\d{3}s(\.\d+)?(\.wav)?$")

# AudioMoths have existed since 2016, and count seconds in 31 bits.
_AUDIOMOTH_UNIX_TIMES = range(0x5800_0000, 0x8000_0000)
_AUDIOMOTH_HEX_NAME = re.compile(r"(?=.*[A-F])[0-9A-F]{8}", re.IGNORECASE)
_DATE = r"(?P<Y>\d{4})[-_.]?(?P<m>\d\d)[-_.]?(?P<d>\d\d)"
_HALF_DAY = r"(?:[ _\u202f]?(?P<p>[AaPp][Mm])(?![A-Za-z0-9]))?"
_TIME = rf"(?P<H>\d\d|\d(?=[.:]))[-_:.h]?(?P<M>\d\d)[-_:.m]?(?P<S>\d\d)(?P<f>\.\d{{1,6}})?(?!\d)s?{_HALF_DAY}"
_OFFSET = (
    r"(?P<z>Z(?![A-Za-z])|_?UTC(?:[-+]\d\d?(?::?[034][05])?)?(?![-+A-Za-z0-9])"
    r"|[_(]?[-+](?:0\d|1[0-4]):?(?:00|30|45)(?!\d))?"
)
_NAMES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?<!\d){_DATE}(?:[T_$ -]|__|--|_-_| at |-birdnet-(?:RTSP_\d+-)?){_TIME}{_OFFSET}",
        # Some firmware of Frontier Labs pads with a space.
        rf"(?<!\d)(?P<Y>\d{{4}})(?P<m>[ \d]\d)(?P<d>[ \d]\d)T{_TIME}{_OFFSET}",
        rf"(?<![\d.])(?P<Y>(?:199|20\d)\d)(?P<m>\d\d)(?P<d>\d\d)(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)(?!\d){_OFFSET}",
        # SoundTrap: a serial number, and a year of two digits.
        r"^\d{3,10}\.(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)(?!\d)",
        # Without seconds. After a date, 0001 to 0059 are as likely a count.
        r"(?<!\d)(?P<Y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)[T_ ](?!00(?!00)\d)(?P<H>\d\d)[-:.h]?(?P<M>\d\d)(?![-:.]?\d)"
        + _HALF_DAY,
    )
]
# Six bare digits may be a count or a date, unless they are a full minute and all the digits of the name.
_DATED_FOLDER = re.compile(
    r"(?:^|/)(?P<Y>\d{4})[-/]?(?P<m>\d\d)[-/]?(?P<d>\d\d)/(?=\d\d?\D|(?!000[1-9])\d{4}00\D*$)"
    rf"{_TIME}{_OFFSET}[^/\d]*$",
    re.ASCII,
)
_POSITION = re.compile(r"[\[_ ]([-+]?\d{1,2}\.\d{3,9})(?:[ _]|(?=[-+]))([-+]?\d{1,3}\.\d{3,9})(?:[-+\]_]|$)")
_LIKE_A_TIME = re.compile(r"\d{6}\D{1,3}\d{4}|\d{10}|\d\d?\D\d\d?\D\d{2,4}\D{1,3}\d\d")
_CODES = {
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    **dict.fromkeys("bBp", "[A-Za-z]+"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "z": r"Z|[-+]\d\d:?\d\d",
}


def read_name(path: str) -> tuple[Clock | None, str, tuple[str, str] | None]:
    """The clock, the recorder's name, and the latitude and longitude."""
    folder, _, stem = posixpath.splitext(without_packing(path))[0].rpartition("/")
    if _AUDIOMOTH_HEX_NAME.fullmatch(stem) and int(stem, 16) in _AUDIOMOTH_UNIX_TIMES:
        return Clock(datetime(1970, 1, 1) + timedelta(seconds=int(stem, 16)), 0, FROM_NAME), "", None
    if CLIP_ENDING.search(stem):  # The time in it is its source's.
        return None, "", None
    for found in (found for pattern in _NAMES for found in pattern.finditer(stem)):
        if clock := _clock(found):
            # A second time may be the recording's end. If it is not, either could be the start.
            others = filter(None, map(_clock, found.re.finditer(stem, found.end())))
            if any(abs(other.time - clock.time) > timedelta(days=1) for other in others):
                return None, "", None
            place = _POSITION.search(stem, found.end())
            recorder = stem.partition(".")[0] if "y" in found.re.groupindex else stem[: found.start()]
            return clock, recorder.strip("_-. "), (place[1], place[2]) if place else None
    dated = _DATED_FOLDER.search(f"{folder}/{stem}")
    return _clock(dated) if dated else None, "", None


def may_hold_time(path: str) -> bool:
    name = posixpath.basename(path)
    return bool(_LIKE_A_TIME.search(name)) and not CLIP_ENDING.search(name)


def clock_by_pattern(path: str, pattern: str) -> Clock | None:
    """Where the pattern fits the path more than once, the last place counts."""
    expression, codes = compile_time_pattern(pattern)
    for found in reversed(list(expression.finditer(path))):
        with suppress(ValueError):
            time = datetime.strptime(" ".join(found.groups()), codes)
            offset_s = parse_offset(f"{time:%z}")
            return Clock(time.replace(tzinfo=None), offset_s, FROM_PATTERN) if time.year > 1970 else None
    return None


@cache
def compile_time_pattern(pattern: str) -> tuple[re.Pattern[str], str]:
    """An expression with a group for each of the pattern's codes, and those codes. `*` is any text within one name."""
    pieces, codes = [], ""
    tokens = re.findall(r"%.?|\*+|.", pattern, re.DOTALL)
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token[0] != "%" or token == "%%":
            pieces.append("[^/]*?" if token[0] == "*" else re.escape(token[-1]))
        elif (code := token[1:]) in _CODES and code not in codes:
            # Beside another number, a field has all its digits.
            crowded = code in "ymdHIMS" and (code == "y" or "%" in (before[:1], after[:1]))
            pieces.append(r"(\d\d)" if crowded else f"({_CODES[code]})")
            codes += code
        else:
            raise BirdsegError(
                f"--time-pattern cannot use {token!r}, or not twice: it knows %{' %'.join(sorted(_CODES))}"
            )
    has_day = "j" in codes or ("d" in codes and {*"mbB"} & {*codes})
    if not ({*"Yy"} & {*codes} and has_day and ("H" in codes or {*"Ip"} <= {*codes})) or pattern.count("*") > 3:
        raise BirdsegError("--time-pattern needs a year, a day and an hour, as in %y%m%d_%H%M%S, and at most three *")
    return re.compile(rf"(?<!\d){''.join(pieces)}(?!\d)", re.ASCII), " ".join(f"%{code}" for code in codes)


def _clock(found: re.Match[str]) -> Clock | None:
    fields = found.groupdict("")
    # In `..._060000-0700`, the tail is as likely the end of the hour as an offset.
    offset = fields.get("z", "")
    offset = "" if offset.startswith("-") and "T" not in found[0] else offset.lstrip("_(")
    if fields.get("p") and 1 <= int(fields["H"]) <= 12:
        fields["H"] = str(int(fields["H"]) % 12 + 12 * (fields["p"].upper() == "PM"))
    year = fields.get("Y") or f"20{fields['y']}"
    return clock_of(
        [year, *(fields[code] for code in "mdHM"), fields.get("S", "0"), fields.get("f", "")], offset, FROM_NAME
    )
