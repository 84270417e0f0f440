"""Histories, against the same case worked out a minute at a time, and with another library for the sun."""

import csv
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from astral import Observer, sun

from birdseg_transforms.errors import BirdsegError
from tests.archives import index, recording, write_files
from tests.review.lakes import bank_of, entry, made_up_lake

OWL = '=owl/"é"'
SITES = {
    "a": {"site": "+Río, alto", "timezone": "Europe/Madrid", "latitude": 40.4, "longitude": -3.7, "height": "-5"},
    "a2": {"site": "+Río, alto", "timezone": "Europe/Madrid", "latitude": 40.4, "longitude": -3.7, "height": "-5"},
    "b": {"site": "Apia", "timezone": "Pacific/Apia", "latitude": -13.8, "longitude": -171.8, "height": "20"},
    "c": {"site": "Broken", "timezone": "UTC", "latitude": None, "longitude": None, "height": None},
}
# Deployment, start in UTC, minutes, whether it was searched for the owl, and hits as (minute, class, score).
# Madrid's clocks go forward at 01:00 UTC on 29 March, and nothing is recorded there on the 31st.
CASE = [
    ("a", "03-27 22:30", 60, False, [(10, "wren", 0.9)]),
    ("a", "03-28 05:00", 180, False, [(30, "wren", 0.4)]),
    ("a", "03-28 22:00", 26 * 60, True, [(59, OWL, 0.8), (24 * 60, "wren", 0.7), (24 * 60 + 1, "wren", 0.6)]),
    ("a2", "04-01 05:30", 90, True, [(45, OWL, 0.5)]),
    ("a2", "04-01 06:00", 30, True, []),
    ("b", "03-29 10:00", 9 * 60, True, [(30, OWL, 0.9), (8 * 60, "wren", 0.9)]),
    ("b", "03-30 17:00", None, True, []),
    ("c", "03-30 06:00", None, True, []),
]


def start_of(text):
    return datetime.fromisoformat(f"2026-{text}").replace(tzinfo=UTC)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    entries = []
    for number, (deployment, start, minutes, searched, hits) in enumerate(CASE):
        columns = {"duration_s": minutes * 60} if minutes else {"status": "failed", "duration_s": None, "models": []}
        phrases = [(at * 60, at * 60 + 1, score, label) for at, label, score in hits]
        columns |= {"phrases": phrases, "unheard_labels": None if searched else [OWL]}
        entries.append(entry(f"gs://x/{deployment}/{number}.wav", clock=f"2026-{start}", offset_h=0, **columns))
    entries.append(entry("gs://x/a/untimed.wav", phrases=[(1, 2, 1, "wren")]))
    listed = [{"deployment": name, **columns} for name, columns in SITES.items()]
    return made_up_lake(tmp_path_factory.mktemp("history"), entries, bank_of("wren", OWL), deployments=listed)


def local_date(place, time):
    return time.astimezone(ZoneInfo(place["timezone"])).date()


def by_the_sun(first, first_h, last, last_h, days=0):
    def date_of(place, time):
        observer, zone = Observer(place["latitude"], place["longitude"]), ZoneInfo(place["timezone"])
        for day in (local_date(place, time) - timedelta(back) for back in (0, 1)):
            opens = first(observer, day, zone).astimezone(UTC) + timedelta(hours=first_h)
            if opens <= time < last(observer, day + timedelta(days), zone).astimezone(UTC) + timedelta(hours=last_h):
                return day
        return None

    return date_of


def worked_out(date_of):
    minutes, found = Counter(), Counter()
    for deployment, start, length, searched, hits in CASE:
        place = SITES[deployment]
        for minute in range(length or 0):
            if day := date_of(place, start_of(start) + timedelta(minutes=minute)):
                minutes.update((place["site"], day, label) for label in ["wren", OWL][: 1 + searched])
                found.update((place["site"], day, label) for at, label, score in hits if at == minute and score >= 0.5)
    return minutes, found


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def history(birdseg, lake, tmp_path):
    def export(*options, lake=lake):
        birdseg("export", lake, "--format", "history", "--output", tmp_path / "out", "--overwrite", *options)
        rows = rows_of(tmp_path / "out/phrases.history.csv")
        return {
            (row["site"].lstrip("'"), date.fromisoformat(row["date"]), row["label"].lstrip("'")): row for row in rows
        }

    return export


@pytest.mark.parametrize(
    ("options", "date_of", "slack_min"),
    [
        ([], local_date, 0.001),
        (["--timezone", "UTC"], lambda _, time: time.date(), 0.001),
        (["--hours", "sunrise-30min..sunrise+1"], by_the_sun(sun.sunrise, -0.5, sun.sunrise, 1), 3),
        (["--hours", "sunset+1..sunrise"], by_the_sun(sun.sunset, 1, sun.sunrise, 0, days=1), 3),
        (
            ["--hours=sunrise-1..sunrise+1", "--hours=sunrise..sunrise+2"],
            by_the_sun(sun.sunrise, -1, sun.sunrise, 2),
            3,
        ),
    ],
)
def test_the_history_is_that_of_the_worked_case(history, options, date_of, slack_min):
    minutes, found = worked_out(date_of)
    cells = history(*options)
    assert found
    assert minutes.keys() < cells.keys()
    for cell, row in cells.items():
        assert float(row["effort_h"]) * 60 == pytest.approx(minutes[cell], abs=slack_min), cell
        expected = (str(found[cell]), str(int(found[cell] > 0))) if minutes[cell] else ("", "")
        assert (row["detections"], row["detected"]) == expected, cell


def test_the_wide_table_has_the_form_that_unmarked_reads(history, tmp_path):
    history()
    assert sorted(path.name for path in (tmp_path / "out/phrases.history").iterdir()) == ["=owl__é_.csv", "wren.csv"]
    river, apia, broken = rows_of(tmp_path / "out/phrases.history/wren.csv")
    numbered = {name: [f"{name}.{number}" for number in range(1, 7)] for name in ("y", "effort", "day")}
    assert list(river) == [
        "site",
        *numbered["y"],
        "latitude",
        "longitude",
        "height",
        *numbered["effort"],
        *numbered["day"],
    ]
    assert (river["site"], river["height"], river["day.1"]) == ("'+Río, alto", "-5", "86")
    assert [river[name] for name in numbered["y"]] == ["1", "0", "0", "1", "", "0"]
    assert [river[name] for name in numbered["effort"]] == ["0.5", "4.5", "23", "2", "0", "2"]
    assert [apia[name] for name in numbered["y"]] == ["", "", "0", "1", "", ""]
    assert {broken[name] for name in numbered["y"]} == {""}


def test_weeks_begin_on_monday_or_on_the_first_date_asked_for(history):
    def weeks(*options):
        cells = history("--occasion", "week", "--deployment", "a", "--label", "wren", *options)
        return [(f"{day:%d}", row["effort_h"], row["detections"]) for (_, day, _), row in cells.items()]

    assert weeks() == [("23", "28", "1"), ("30", "2", "2")]
    assert weeks("--since", "2026-03-28", "--until", "2026-04-04") == [("28", "29.5", "2"), ("04", "0", "")]


def test_dates_are_those_of_each_site(history):
    cells = history("--since", "2026-03-30", "--until", "2026-03-30", "--label", "wren")
    assert [row["effort_h"] for row in cells.values()] == ["2", "8", "0"]


def test_verdicts_decide_what_counts(birdseg, history, tmp_path):
    hits = {1: (0.9, 0.7), 2: (0.9, 0.7), 3: (0.9,), 4: (0.3,), 5: ()}
    entries = [
        entry(
            f"gs://x/s/{day}.wav",
            clock=f"2026-05-0{day}",
            phrases=[(n, n + 1, one, "wren") for n, one in enumerate(own)],
        )
        for day, own in hits.items()
    ]
    lake = made_up_lake(tmp_path / "lake", entries, bank_of("wren"))
    verdicts = "file,start_s,end_s,label,verdict\n1.wav,0,1,wren,right\n2.wav,0,1,wren,wrong\n4.wav,0,1,wren,right"
    birdseg("judge", lake, write_files(tmp_path, {"v.csv": verdicts.encode()}) / "v.csv")

    def column(name, *options):
        return [row[name] for row in history(*options, lake=lake).values()]

    assert column("detections") == ["2", "1", "1", "1", "0"]
    assert column("detections", "--keep", "all") == ["2", "2", "1", "0", "0"]
    assert column("detections", "--min-score", "0.95") == ["1", "0", "0", "1", "0"]
    assert column("detected", "--keep", "confirmed") == ["1", "", "", "1", "0"]
    later = "file,start_s,end_s,label,verdict\n2.wav,1,2,wren,wrong\n5.wav,30,31,wren,right"
    birdseg("judge", lake, write_files(tmp_path, {"v.csv": later.encode()}) / "v.csv")
    assert column("detected", "--keep", "confirmed") == ["1", "0", "", "1", "1"]
    assert column("confirmed") == ["1", "0", "0", "1", "1"]


def test_a_copy_of_a_recording_counts_once(history, tmp_path):
    same = {"clock": "2026-05-01", "duration_s": 3600, "fingerprint": "9-ab", "phrases": [(0, 1, 1, "wren")]}
    entries = [entry(f"gs://x/{name}.wav", **same) for name in ("s/1", "t/1", "s/1 copy")]
    cells = history(lake=made_up_lake(tmp_path / "lake", entries, bank_of("wren")))
    assert [(row["effort_h"], row["detections"]) for row in cells.values()] == [("1", "1")] * 2


@pytest.mark.parametrize("judged", ["1.wav", "copy.wav"])
def test_a_verdict_on_any_copy_holds_for_the_one_that_counts(birdseg, history, tmp_path, judged):
    same = {"clock": "2026-05-01", "fingerprint": "900000-ab", "phrases": [(0, 1, 1, "wren")]}
    entries = [entry(f"gs://x/s/{name}", **same) for name in ("1.wav", "copy.wav")]
    lake = made_up_lake(tmp_path / "lake", entries, bank_of("wren"))
    verdicts = f"file,start_s,end_s,label,verdict\n{judged},0,1,wren,wrong\n{judged},9,10,wren,right"
    birdseg("judge", lake, write_files(tmp_path, {"v.csv": verdicts.encode()}) / "v.csv")
    (row,) = history(lake=lake).values()
    assert (row["detections"], row["confirmed"], row["rejected"]) == ("1", "1", "1")


def test_a_class_that_was_added_later_is_blank_before(history, tmp_path, templates):
    archive = write_files(tmp_path / "site", {"20260501_060000.wav": recording(1)})
    index(archive, tmp_path / "lake", templates=templates)
    later = write_files(archive, {"20260502_060000.wav": recording(2)}) / "20260502_060000.wav"
    bank_of("wren").save(tmp_path / "wren.templates")
    index(later, tmp_path / "lake", templates=tmp_path / "wren.templates")
    cells = history(lake=tmp_path / "lake")
    assert [(label, row["detected"]) for (*_, label), row in cells.items()] == [
        ("rise", "1"),
        ("rise", "1"),
        ("wren", ""),
        ("wren", "1"),
    ]


def test_a_polar_day_has_no_hours_around_sunrise(history, tmp_path):
    days = {"clock": "2026-04-10", "offset_h": 0, "duration_s": 20 * 86400, "latitude": 78.2, "longitude": 15.6}
    lake = made_up_lake(tmp_path / "lake", [entry("gs://x/s/1.wav", **days)], bank_of("wren"))
    cells = history("--hours", "sunrise..sunrise+1", "--until", "2026-04-29", lake=lake)
    efforts = [row["effort_h"] for row in cells.values()]
    assert (efforts[:5], efforts[-5:]) == (["1"] * 5, ["0"] * 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hours dawn", "write it like sunrise-1"),
        ("--hours sunset+1..sunset", "ends before it begins"),
        ("--hours sunrise..sunrise+60", "at most 12 hours"),
        ("--hours sunrise..sunset --deployment c", "latitude and longitude"),
        ("--deployment c", "nothing was recorded.*failed: 1"),
        ("--since 2001-01-01", "over 5,000 occasions"),
        ("--top 3", "--top does not go with"),
        ("--keep confirmed", "no verdicts"),
    ],
)
def test_a_history_that_cannot_be_made_names_the_cause(history, options, message):
    with pytest.raises(BirdsegError, match=message):
        history(*options.split())


def test_recordings_are_exported_with_their_sites(birdseg, lake, tmp_path):
    birdseg("export", lake, "--format=csv", "--table=recordings", "--deployment=a", "--output", tmp_path)
    first, *others = rows_of(tmp_path / "recordings.csv")
    assert (len(others), first["site"], first["unheard_labels"]) == (3, "'+Río, alto", r'["=owl/\"é\""]')
    assert (first["start_time"], first["clock_time"]) == ("2026-03-27 22:30:00.000000Z", "2026-03-27 22:30:00.000000")
