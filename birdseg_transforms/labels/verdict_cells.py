"""The cells `verdict`, `judged_at` and `review`, as people type them and spreadsheets rewrite them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

from birdseg_transforms.labels.cells import TextRow, is_missing, unguarded
from birdseg_transforms.labels.marks import LineError
from birdseg_transforms.text import one_line
from birdseg_transforms.verdict import Review, Verdict
from birdseg_transforms.wording import quoted

_SPELLINGS = {
    Verdict.RIGHT: "right,correct,true,yes,y,1,1.0",
    Verdict.WRONG: "wrong,incorrect,false,no,n,0,0.0",
    Verdict.UNSURE: "unsure,not sure,uncertain,unclear,unknown,maybe,don't know,u,?,??,???",
}
_VERDICTS = {spelling: verdict for verdict, spellings in _SPELLINGS.items() for spelling in spellings.split(",")}
_DAY_AND_CLOCK = re.compile(
    r"(?P<day>.+?)(?:(?:,? +|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?)?)?"
)
_DAY_FORMATS = [
    "%Y/%m/%d",
    "%Y.%m.%d",
    *(
        form + year
        for form in ("%d/%m/", "%m/%d/", "%d.%m.", "%d/%b/", "%d %b ", "%d %B ", "%b %d, ", "%B %d, ")
        for year in ("%Y", "%y")
    ),
]


def verdict_in(row: TextRow, column: int | None) -> Verdict | None:
    if is_missing(cell := _text(row, column)):
        return None
    if cell.lower() not in _VERDICTS:
        raise LineError(row.line, f"the verdict is {quoted(cell)}, not 'right', 'wrong' or 'unsure'")
    return _VERDICTS[cell.lower()]


def review_in(row: TextRow, column: int | None) -> Review | None:
    if is_missing(cell := _text(row, column)):
        return None
    try:
        return Review(cell.lower())
    except ValueError:
        raise LineError(row.line, f"the review is {quoted(cell)}, not 'best', 'daily' or 'sample'") from None


def judged_at_in(row: TextRow, column: int | None) -> datetime | None:
    if is_missing(cell := _text(row, column)):
        return None
    if len(readings := _readings(cell)) != 1:
        cause = "in which day and month cannot be told apart" if readings else "not a date and time"
        raise LineError(row.line, f"judged_at is {quoted(cell)}, {cause}: write it as 2026-05-01T06:30:00Z")
    return readings[0]


def _text(row: TextRow, column: int | None) -> str:
    return "" if column is None else one_line(unguarded(row.cell(column)))


def _readings(cell: str) -> list[datetime]:
    with suppress(ValueError, OverflowError):
        return [_in_utc(cell)]
    if found := _DAY_AND_CLOCK.fullmatch(cell.upper().replace("\N{NARROW NO-BREAK SPACE}", " ")):
        hour = int(found["hour"] or 0)
        hour = hour % 12 + 12 * (found["half"] == "PM") if found["half"] else hour
        clock = f"{hour:02}{found['rest'] or ':00'}{found['offset'] or ''}"
        with suppress(ValueError, OverflowError):
            return [_in_utc(f"{day}T{clock}") for day in _days(found["day"].replace("-", "/"))]
    return []


def _in_utc(iso: str) -> datetime:
    time = datetime.fromisoformat(iso)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


@lru_cache(1024)
def _days(text: str) -> frozenset[date]:
    days = set()
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(text, form).replace(tzinfo=UTC).date())
    return frozenset(days)
