import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from birdseg_transforms.labels import read_labelled
from birdseg_transforms.review.report import write_report
from tests.archives import recording, write_files
from tests.review.browser import needs_chromium, press, select
from tests.review.lakes import bank_of, entry, made_up_lake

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


def saved_verdicts(page, folder):
    WebDriverWait(page, 30).until(lambda _: (folder / "verdicts.csv").exists() and not [*folder.glob("*.crdownload")])
    (labelled,) = read_labelled([folder / "verdicts.csv"])
    assert labelled.name.endswith(FILE)
    assert {label.name for label in labelled.labels} == {LABEL}
    return {label.start_s: "wrong" if label.wrong else "right" for label in labelled.labels}


def test_the_page_is_whole_in_itself_and_shows_text_as_text(page):
    assert select(page, "article h3")[0].text == select(page, "td")[-1].text == LABEL
    assert select(page, ".source span")[0].text == FILE.split("/")[1]
    assert select(page, "[onerror], [onclick], [src]:not([src^='data:'])") == []
    decode_all = (
        "return Promise.all([...document.images].map((image) => image.decode().then(() => image.naturalWidth)))"
    )
    widths = page.execute_script(decode_all)
    assert (len(widths), min(widths) > 200) == (6, True)


def test_the_charts_follow_the_chosen_class(page):
    assert "06:00: 0.4 minutes per hour" in select(page, ".hours .bars span")[6].get_attribute("title")
    Select(select(page, "select")[0]).select_by_index(1)
    titles = [bar.get_attribute("title") for bar in select(page, ".hours .bars span")[6:8]]
    assert titles == ["06:00: 180 hits per hour recorded, in 0.0167 h", "07:00: not recorded"]


def test_a_hit_plays_to_its_end(page):
    select(page, ".hit .play")[0].click()
    WebDriverWait(page, 30).until(lambda _: page.execute_script("return player.ended && !playing"))
    assert 0.8 < page.execute_script("return player.duration") < 1.1


def test_verdicts_by_mouse_are_saved_as_labels(page, tmp_path):
    for verdict, hit in (("right", 0), ("right", 1), ("wrong", 1), ("wrong", 2), ("wrong", 2)):
        select(page, f"[data-verdict={verdict}]")[hit].click()
    select(page, "#save")[0].click()
    assert saved_verdicts(page, tmp_path) == {0.6: "right", 2.1: "wrong"}


def test_verdicts_by_keyboard_outlast_a_reload(page, tmp_path):
    press(page, Keys.RIGHT, "r", "w", "r", Keys.LEFT, "u", Keys.DOWN, "w")
    page.execute_script("unsaved = false")
    page.refresh()
    assert select(page, "#tally")[0].text == "1 right, 2 wrong"
    press(page, "s")
    assert saved_verdicts(page, tmp_path) == {0.6: "right", 2.1: "wrong", 5.1: "wrong"}
