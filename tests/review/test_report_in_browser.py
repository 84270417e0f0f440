from datetime import UTC, datetime, timedelta

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from birdseg_transforms.labels import read_labelled
from birdseg_transforms.review.report import write_report
from tests.archives import recording, write_files
from tests.review.browser import downloaded, needs_chromium, press, select, texts
from tests.review.lakes import bank_of, entry, made_up_lake
from tests.review.pages import page_of

pytestmark = needs_chromium

LABEL = '=</script><img src=x onerror="document.title=1">, é'
FILE = "<b>site/'\"><i onclick=x>{{1}}.wav"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("report"), {FILE: recording(1, 8)})
    phrases = [(at, at + 0.39, score, LABEL) for at, score in ((0.6, 0.9), (2.1, 0.8), (3.6, 0.7), (5.1, 0.45))]
    entries = [
        entry(f"file://{folder}/{FILE}", clock="2026-05-01 06:00", phrases=phrases, segments=[(0.6, 1, 1)]),
        entry(f"file://{folder}/bad.wav", status="failed", failure="content", problem=LABEL, duration_s=None),
    ]
    write_report(made_up_lake(folder / "lake", entries, bank_of(LABEL)), folder / "report.html")
    return folder / "report.html"


@pytest.fixture
def open_page(page, tmp_path):
    """Of another lake, whose hits each last a second."""
    bank = bank_of("wren")

    def show(recordings, **options):
        page_of(tmp_path, bank, recordings, **options)
        page.execute_script("unsaved = false")
        page.get((tmp_path / "report.html").as_uri())

    return show


def wrens(*starts_s):
    return {"1.wav": {"phrases": [(at, at + 1, 0.9, "wren") for at in starts_s]}}


def marks(page):
    return [hit.get_attribute("class").removeprefix("hit").strip() for hit in select(page, "#classes .hit")]


def saved_verdicts(page, folder):
    return {float(row["start_s"]): row["verdict"] for row in downloaded(page, folder / "verdicts.csv")}


def test_the_page_is_whole_in_itself_and_shows_text_as_text(page):
    assert texts(page, "article h3")[0] == texts(page, ".cause")[0] == LABEL
    assert "/".join(texts(page, ".hit .site, .file")[:2]).endswith(FILE)
    assert select(page, "[onerror], [onclick], [src]:not([src^='data:'])") == []
    decode_all = (
        "return Promise.all([...document.images].map((image) => image.decode().then(() => image.naturalWidth)))"
    )
    widths = page.execute_script(decode_all)
    assert (len(widths), min(widths) > 200) == (6, True)


def test_the_charts_follow_the_chosen_class_and_are_read_by_keyboard(page):
    assert "06:00: 0.4 minutes per hour" in texts(page, ".hours .reading")[0]
    Select(select(page, "select")[0]).select_by_index(1)
    assert texts(page, ".hours .reading")[0] == "06:00: 180 hits per hour; 1 min recorded"
    select(page, ".hours .bars")[0].send_keys(Keys.RIGHT)
    assert texts(page, ".hours .reading")[0] == "07:00: not recorded"


def test_sites_share_one_scale(page, open_page):
    hour = {"clock": "2026-05-01 04:00"}
    open_page({"a/1.wav": hour | {"segments": [(0, 24, 1)]}, "b/1.wav": hour | {"segments": [(0, 12, 1)]}})
    heights = [bar.size["height"] for bar in select(page, ".hours .read i")]
    assert heights[1] == pytest.approx(2 * heights[2], abs=1)


def test_a_hit_plays_to_its_end(page):
    select(page, ".hit .play")[0].click()
    WebDriverWait(page, 30).until(lambda _: page.execute_script("return player.ended && !playing"))
    assert 0.8 < page.execute_script("return player.duration") < 1.1


def test_verdicts_by_mouse_are_saved_as_labels(page, tmp_path):
    for verdict, hit in (("right", 0), ("right", 1), ("wrong", 1), ("wrong", 2), ("wrong", 2)):
        select(page, f"[data-verdict={verdict}]")[hit].click()
    select(page, "#save")[0].click()
    first, second = downloaded(page, tmp_path / "verdicts.csv")
    assert ",".join(first) == "file,start_s,end_s,label,low_hz,high_hz,score,fingerprint,review,verdict,judged_at"
    assert (first["score"], first["review"], first["judged_at"] < second["judged_at"]) == ("0.9", "best", True)
    assert datetime.fromisoformat(first["judged_at"]).date() - datetime.now(UTC).date() in (timedelta(0), timedelta(-1))
    (labelled,) = read_labelled([tmp_path / "saved.csv"])
    assert labelled.name.endswith(FILE)
    assert [(one.name, one.start_s, one.wrong) for one in labelled.labels] == [(LABEL, 0.6, False), (LABEL, 2.1, True)]
    assert "birdseg judge" in texts(page, "#tally")[0]


def test_verdicts_by_keyboard_outlast_a_reload(page, tmp_path):
    press(page, Keys.RIGHT, "r", "w", "r", Keys.LEFT, "u", Keys.DOWN, "w")
    page.execute_script("unsaved = false")
    page.refresh()
    assert select(page, "#tally")[0].text == "1 right, 2 wrong"
    press(page, "s")
    assert saved_verdicts(page, tmp_path) == {0.6: "right", 2.1: "wrong", 5.1: "wrong"}


def test_a_held_key_and_a_double_click_each_mark_one_hit_and_can_be_undone(page):
    press(page, Keys.RIGHT)
    for repeat in range(4):
        page.execute_cdp_cmd("Input.dispatchKeyEvent", {"type": "keyDown", "key": "r", "autoRepeat": repeat > 0})
    ActionChains(page).double_click(select(page, "[data-verdict=right]")[2]).perform()
    press(page, "w")
    assert marks(page) == ["right", "", "wrong", ""]
    press(page, "z")
    assert marks(page) == ["right", "", "right", ""]
    select(page, "#undo")[0].click()
    assert marks(page) == ["right", "", "", ""]


def test_taking_back_a_saved_verdict_writes_unsure(page, tmp_path):
    press(page, Keys.RIGHT, "r", "s")
    assert saved_verdicts(page, tmp_path) == {0.6: "right"}
    press(page, "w", "z", "z", "s")
    assert saved_verdicts(page, tmp_path) == {0.6: "unsure"}


def test_one_tab_saves_the_verdicts_of_both(page, report, tmp_path):
    first = page.current_window_handle
    page.switch_to.new_window("tab")
    page.get(report.as_uri())
    select(page, "[data-verdict=wrong]")[1].click()
    page.execute_script("unsaved = false")
    page.close()
    page.switch_to.window(first)
    WebDriverWait(page, 30).until(lambda _: marks(page)[1] == "wrong")
    press(page, Keys.RIGHT, "r", "s")
    assert saved_verdicts(page, tmp_path) == {0.6: "right", 2.1: "wrong"}


def test_stored_verdicts_are_shown_and_can_be_changed(page, open_page, tmp_path):
    open_page(wrens(0, 2, 4), verdicts=[("1.wav", 0.04, "right"), ("1.wav", 2.04, "wrong")])
    assert (marks(page), texts(page, ".judged")) == (["", "wrong", "right"], ["1 right, 1 wrong"])
    press(page, Keys.RIGHT, "r", "r", "u", "s")
    assert texts(page, ".judged") == ["2 right, 0 wrong"]
    assert saved_verdicts(page, tmp_path) == {4: "right", 2: "right", 0: "unsure"}


@pytest.mark.parametrize(("year", "holds"), [(2020, "right"), (2200, "wrong")])
def test_the_later_of_the_browser_and_the_lake_holds_when_a_box_has_moved(page, open_page, year, holds):
    open_page(wrens(0))
    press(page, Keys.RIGHT, "r")
    open_page(wrens(0.04), verdicts=[("1.wav", 0, "wrong")], judged_at=datetime(year, 1, 1, tzinfo=UTC))
    assert marks(page) == [holds]
    press(page, Keys.RIGHT, "u")
    assert marks(page) == [""]


def test_what_the_lake_has_taken_is_not_saved_again(page, open_page, tmp_path):
    open_page(wrens(0, 2))
    press(page, Keys.RIGHT, "r", "s")
    (row,) = downloaded(page, tmp_path / "verdicts.csv")
    open_page(wrens(0, 2), verdicts=[("1.wav", 0, "right")], judged_at=datetime.fromisoformat(row["judged_at"]))
    press(page, Keys.RIGHT, "w", "s")
    assert saved_verdicts(page, tmp_path) == {2: "wrong"}


@pytest.mark.parametrize("old", ['[["a,row","right"]]', "{broken", '{"stretch":[],"verdict":"right"}'])
def test_storage_of_another_form_is_passed_over(page, old):
    page.execute_script("for (const end of ['', ' [1]']) localStorage[data.storageKey + end] = arguments[0]", old)
    page.refresh()
    press(page, Keys.RIGHT, "w")
    assert texts(page, "#tally") == ["0 right, 1 wrong"]
