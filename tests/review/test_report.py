import re

import pytest

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.review.report import cards, survey
from tests.review.lakes import bank_of, made_up_lake
from tests.review.pages import page_of

SUNRISE, SUNSET, DATES = 24, 48, 72


@pytest.fixture(scope="module")
def bank():
    return bank_of("wren")


@pytest.fixture
def report_of(tmp_path, bank):
    return lambda recordings, **options: page_of(tmp_path, bank, recordings, **options)


def recorded(rates):
    return {bar: rate for bar, rate in enumerate(rates) if rate is not None}


def test_activity_is_a_rate_over_the_time_recorded(report_of):
    night = {"clock": "2026-05-01 23:30", "offset_h": 2, "duration_s": 5400}
    night |= {"segments": [(0, 60, 1), (2000, 2060, 1), (2100, 2400, 0.4)], "phrases": [(0, 1, 1, "wren")]}
    html, data = report_of(
        {
            "a/1.wav": night,
            "a/2.wav": {"clock": "2026-05-04 06:00", "offset_h": 2},
            "a/3.wav": {"segments": [(0, 9, 1)]},
        }
    )
    chart = data["charts"][1]
    minutes, wrens = (recorded(rates) for rates in chart["rates"])
    assert minutes == {23: 2, 0: 1, 6: 0, DATES: 2, DATES + 1: 1, DATES + 3: 0}
    assert wrens == {23: 2, 0: 0, 6: 0, DATES: 2, DATES + 1: 0, DATES + 3: 0}
    assert (chart["firstDate"], chart["hours"][23]) == ("2026-05-01", 0.5)
    assert "UTC+02:00" in html
    assert "leave out 1 recording without a time" in html


def test_a_named_zone_moves_only_times_that_are_known_in_utc(report_of):
    recordings = {"a/1.wav": {"clock": "2026-05-01 04:00", "offset_h": 0}, "b/1.wav": {"clock": "2026-05-01 09:00"}}
    html, data = report_of(recordings, timezone="Europe/Madrid")
    assert [[*recorded(chart["rates"][0][:24])] for chart in data["charts"]] == [[6, 9], [6], [9]]
    assert "Europe/Madrid" in html
    assert "zone unknown" in html


def test_the_gaps_of_a_triggered_recorder_count_as_listening(report_of):
    gaps = [{"offset_s": 10, "skipped_s": 7140}]
    _, data = report_of({"a/1T.wav": {"clock": "2026-05-01 04:00", "gaps": gaps, "segments": [(20, 50, 1)]}})
    assert recorded(data["charts"][1]["rates"][0][:24]) == {4: 0, 5: 0.5}


def test_a_recording_that_cannot_hold_a_class_is_no_effort_for_it(report_of):
    hour = {"clock": "2026-05-01 04:00", "duration_s": 3600}
    _, data = report_of(
        {"a/1.wav": hour | {"phrases": [(0, 1, 1, "wren")]}, "a/2.wav": hour | {"unheard_labels": ["wren"]}}
    )
    assert data["charts"][1]["rates"][1][4] == 1


def test_the_best_and_the_doubtful_hits_are_shown(report_of):
    scores = [0.1, 0.3, 0.45, 0.52, 0.7, 0.8, 0.9]
    html, _ = report_of(
        {"1.wav": {"phrases": [(at, at + 1, score, "wren") for at, score in enumerate(scores)]}}, hits=2
    )
    assert re.findall(r'title="Score">(.*?)<', html) == ["0.90", "0.80", "0.52", "weak 0.45"]
    assert "4 hits at 0.5 or more" in html
    assert "No audio: no such file" in html


def test_the_page_does_not_grow_with_the_lake(report_of, monkeypatch):
    monkeypatch.setattr(cards, "MAX_HITS", 20)
    busy = {"segments": [(at, at + 1, 1) for at in range(9)], "phrases": [(at, at + 1, 1, "wren") for at in range(9)]}
    recordings = {f"{site}/1.wav": busy | {"clock": f"20{site:02}-05-01 04:00"} for site in range(40)}
    html, data = report_of(recordings, hits=500)
    assert (len(data["rows"]), len(data["charts"])) == (20, 1 + survey.MAX_DEPLOYMENTS)
    assert len(data["charts"][0]["hours"]) <= DATES + 92
    assert "16 smaller deployments" in html
    assert "--hits was lowered from 500 to 5." in html


def test_a_long_hit_takes_the_room_of_several(report_of, monkeypatch):
    monkeypatch.setattr(cards, "MAX_HITS", 20)
    _, data = report_of({"1.wav": {"phrases": [(30 * at, 30 * at + 28, 1, "wren") for at in range(20)]}})
    assert len(data["rows"]) == 4


def test_the_terminal_says_when_hits_was_lowered(report_of, birdseg, tmp_path, monkeypatch):
    monkeypatch.setattr(cards, "MAX_HITS", 6)
    report_of({"1.wav": {"phrases": [(at, at + 1, 1, "wren") for at in range(9)]}})
    words = "report", tmp_path / "lake", "--output", tmp_path / "a.html", "--hits"
    assert "lowered from 4 to 3" in birdseg(*words, 4)
    assert "lowered" not in birdseg(*words, 3)


def test_activity_around_the_sun_is_a_rate_too(report_of):
    # At Greenwich on 21 June the sun rises at 03:43 UTC, and sets at 20:21.
    place = {"offset_h": 0, "latitude": 51.48, "longitude": 0.001, "duration_s": 3600}
    dawn = place | {"clock": "2026-06-21 03:28", "phrases": [(at, at + 1, 1, "wren") for at in (60, 1500, 1600)]}
    night = place | {"clock": "2026-06-22 00:00", "duration_s": 600, "phrases": [(0, 1, 1, "wren")]}
    html, data = report_of({"a/1.wav": dawn, "a/2.wav": night, "b/1.wav": {"clock": "2026-06-21 03:28", "offset_h": 0}})
    for chart in data["charts"][:2]:
        assert recorded(chart["rates"][1][SUNRISE:SUNSET]) == pytest.approx({4: 6, 11: 4, 12: 4, 13: 0}, rel=0.05)
        assert recorded(chart["rates"][1][SUNSET:DATES]) == {19: 6}
    assert re.findall(r'class="sunrise" data-chart="(\d)', html) == ["0", "1"]


def test_only_detections_and_hits_judged_right_are_counted(report_of):
    phrases = [(at, at + 1, score, "wren") for at, score in enumerate([0.9, 0.8, 0.7, 0.6, 0.4, 0.3, 0.3])]
    verdicts = [("a/1.wav", at, verdict) for at, verdict in enumerate(["wrong", "wrong", "wrong", "right", "right"])]
    recording = {"clock": "2026-05-01 04:00", "duration_s": 3600, "phrases": phrases}
    html, data = report_of({"a/1.wav": recording}, verdicts=[*verdicts, ("a/1.wav", 2, "unsure")])
    assert data["charts"][1]["rates"][1][4] == 3
    assert "<dt>phrases</dt><dd>3</dd>" in html
    assert "2 right, 2 wrong" in html


def test_the_charts_count_a_copy_once_and_a_confirmed_stretch_that_has_no_hit(report_of):
    hour = {"clock": "2026-05-01 04:00", "duration_s": 3600}
    copied = hour | {"fingerprint": "9-ab", "phrases": [(at, at + 1, 1, "wren") for at in range(5)]}
    recordings = {"a/1.wav": copied, "a/2.wav": hour | {"clock": "2026-05-02 04:00"}, "a/1 copy.wav": copied}
    _, data = report_of(recordings, verdicts=[("a/1.wav", 0, "right"), ("a/2.wav", 9, "right")])
    chart = data["charts"][1]
    assert (chart["hours"][4], chart["rates"][1][4], chart["rates"][1][DATES:]) == (2, 3, [5, 1])


def test_a_copy_in_another_deployment_of_the_site_counts_in_its_own_chart(tmp_path, bank):
    hour = {"clock": "2026-05-01 04:00", "duration_s": 3600, "fingerprint": "9-ab", "phrases": [(0, 1, 1, "wren")]}
    listed = [{"deployment": name, "site": "fen"} for name in ("a", "backup")]
    html, data = page_of(tmp_path, bank, {"a/1.wav": hour, "backup/1.wav": hour}, listed=listed)
    assert [(chart["hours"][4], chart["rates"][1][4]) for chart in data["charts"]] == [(1, 1)] * 3
    assert "Copies found: 1." in html


def test_cards_and_problems_give_the_site_and_the_local_time(report_of):
    late = {"clock": "2026-05-01 21:59", "offset_h": 0}
    failed = {"status": "failed", "failure": "content", "duration_s": None, "problem": "empty"}
    recordings = {"north/1.wav": late | {"phrases": [(65, 66, 1, "wren")]}, "south/1.wav": late | failed}
    html, _ = report_of(recordings, timezone="Europe/Madrid")
    origins = re.findall(r'"site">(.*?)</span>\s*<time>(.*?)<', html)
    assert origins == [("south", "2026-05-01 23:59:00"), ("north", "2026-05-02 00:00:05")]


def test_a_very_large_lake_is_sampled_unless_that_is_declined(report_of, monkeypatch):
    monkeypatch.setattr(survey, "MAX_SCANNED_ROWS", 4)
    recordings = {f"a/{day}.wav": {"clock": f"2026-05-0{day} 04:00", "segments": [(0, 6, 1)]} for day in range(1, 9)}
    html, data = report_of(recordings)
    assert ("4 recordings. Narrow it" in html, "8 recordings, 8 min" in html, len(data["rows"])) == (True, True, 4)
    assert data["charts"][0]["rates"][0][4] == 6
    html, data = report_of(recordings, sample=False)
    assert ("in the sample" in html, len(data["rows"])) == (False, 8)


def test_one_deployment_can_be_chosen(report_of):
    html, data = report_of({f"{site}/{site}.wav": {"segments": [(0, 1, 1)]} for site in "abc"}, deployments=["c"])
    assert (len(data["rows"]), "c.wav" in html, "a.wav" in html) == (1, True, False)


def test_failures_are_grouped_by_cause(report_of):
    failed = {"status": "failed", "failure": "content", "duration_s": None}
    html, _ = report_of({f"{size}.wav": failed | {"problem": f"only {size} bytes"} for size in (3, 44)})
    assert re.search(r"2 failed</b>\s*.*only 3 bytes", html)


def test_the_report_never_overwrites_another_kind_of_file(birdseg, tmp_path):
    with pytest.raises(BirdsegError, match=r"ends in \.html"):
        birdseg("report", made_up_lake(tmp_path, []), "--output", tmp_path / "labels.csv")


def test_a_lake_without_templates_or_rows_has_a_report(birdseg, tmp_path):
    assert "Hits: 0" in birdseg("report", made_up_lake(tmp_path, []), "--output", tmp_path / "report.html")
    assert "Nothing was found" in (tmp_path / "report.html").read_text("utf-8")
