import csv
import random
from collections import Counter

import numpy as np
import pytest

from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.review import selection
from birdseg_transforms.review.report import choosing
from tests.review.lakes import bank_of
from tests.review.pages import page_of


@pytest.fixture(scope="module")
def bank():
    return bank_of("wren", "robin")


@pytest.fixture
def offered(tmp_path, bank, monkeypatch):
    """The page and the rows of its cards, with losers dropped as often as in a large lake."""
    for module in (choosing, selection):
        monkeypatch.setattr(module, "_MIN_SORTED_ROWS", 1)

    def make(recordings, **options):
        html, data = page_of(tmp_path, bank, recordings, **options)
        rows = csv.DictReader([data["header"], *data["rows"]])
        numbers = ("start_s", "score")
        return html, [
            row | {"file": row["file"].removeprefix(f"file://{tmp_path}/")} | {key: float(row[key]) for key in numbers}
            for row in rows
        ]

    return make


def wrens(*scores):
    return {"phrases": [(2 * at, 2 * at + 1, score, "wren") for at, score in enumerate(scores)]}


def test_unjudged_hits_come_first_and_then_the_latest_judged(offered):
    verdicts = [("1.wav", 0, "right"), ("1.wav", 8, "wrong"), ("1.wav", 2, "wrong")]
    _, rows = offered({"1.wav": wrens(0.9, 0.8, 0.7, 0.6, 0.5)}, verdicts=verdicts, hits=1)
    assert [(row["score"], row["review"]) for row in rows] == [(0.7, "best"), (0.6, "best"), (0.8, "sample")]


def test_a_day_is_local_and_a_recording_may_span_two(offered):
    night = {"clock": "2026-05-01 21:59:57", "offset_h": 0} | wrens(0.6, 0.7, 0.9, 0.8)
    _, rows = offered({"a/1.wav": night, "a/untimed.wav": wrens(0.6, 0.55)}, review="daily", timezone="Europe/Madrid")
    assert [(row["score"], row["review"]) for row in rows] == [(0.7, "daily"), (0.9, "daily"), (0.6, "daily")]


@pytest.mark.parametrize("seed", range(3))
def test_daily_offers_what_a_plain_loop_would(offered, seed):
    dice = random.Random(seed)
    names = [f"{site}/{day}-{hour}.wav" for site in "abc" for day in range(1, 7) for hour in (4, 5)]
    dice.shuffle(names)
    hits = {
        name: [(at, at + 1, round(dice.random(), 4), dice.choice(["wren", "robin"])) for at in (0, 2, 4)]
        for name in names
    }
    verdicts = {
        (name, at): dice.choice(["right", "wrong"]) for name in names for at in (0, 2, 4) if dice.random() < 0.2
    }
    recordings = {name: {"clock": f"2026-05-0{name[2]} 0{name[4]}:00", "phrases": hits[name]} for name in names}
    html, rows = offered(recordings, verdicts=[(*key, one) for key, one in verdicts.items()], review="daily", hits=4)

    best, confirmed = {}, set()
    for name in names:
        for at, _, score, label in hits[name]:
            day, verdict = (label, name[:3]), label == "wren" and verdicts.get((name, at))
            if verdict == "right":
                confirmed.add(day)
            elif not verdict and score >= 0.5:
                best[day] = max(best.get(day, 0), score)
    for label in ("wren", "robin"):
        expected = [best[day] for day in sorted(best.keys() - confirmed) if day[0] == label]
        assert [row["score"] for row in rows if (row["label"], row["review"]) == (label, "daily")] == expected[:4]
    assert f"More days remain to review: {len(best.keys() - confirmed) - 8}." in html


@pytest.fixture
def mostly_weak():
    scores = np.random.default_rng(0).random((20, 100)) ** 3
    return {f"{site:02}/1.wav": wrens(*own) for site, own in enumerate(scores)}


def test_a_sample_is_even_over_scores_and_mixed_and_ignores_the_order_of_files(offered, mostly_weak):
    _, rows = offered(mostly_weak, review="sample")
    scores = [row["score"] for row in rows]
    assert Counter(int(10 * score) for score in scores) == dict.fromkeys(range(10), 5)
    assert abs(np.corrcoef(scores, range(50))[0, 1]) < 0.5
    assert len({row["file"] for row in rows}) > 12
    assert 50 < np.mean([row["start_s"] for row in rows]) < 150
    assert offered(dict(reversed(mostly_weak.items())), review="sample")[1] == rows


def test_a_sample_is_of_unjudged_hits_and_fills_up_from_the_fuller_strata(offered):
    _, rows = offered(
        {"1.wav": wrens(0.95, 0.96, *[0.25] * 20)}, review="sample", hits=8, verdicts=[("1.wav", 0, "right")]
    )
    assert Counter(row["score"] for row in rows[:-1]) == {0.96: 1, 0.25: 7}


def test_a_file_of_hits_has_no_review(birdseg):
    with pytest.raises(BirdsegError, match="only one of them"):
        birdseg("report", "lake", "--show", "hits.csv", "--review", "daily", "--output", "a.html")
