"""Both pages on a phone and on a laptop, with many classes and long names."""

from dataclasses import replace

import numpy as np
import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from birdseg_transforms import TemplateBank
from birdseg_transforms.review.report import write_naming_page
from tests.archives import recording, write_files
from tests.review.browser import emulate, needs_chromium, press, select, tap, texts
from tests.review.lakes import bank_of
from tests.review.pages import page_of

pytestmark = needs_chromium

LABELS = [f"Phylloscopus_collybita_tristis_{number}_advertising_song_of_the_second_year_male" for number in range(30)]
SITES = [f"Parque_Nacional_de_Doñana_marisma_norte_transecto_{number}" for number in range(7)]

FAULTS = """
document.querySelectorAll("details").forEach((details) => (details.open = true));
const [width, target] = arguments, faults = new Set();
const all = (selector, root = document) => [...root.querySelectorAll(selector)].filter((one) => one.checkVisibility());
const box = (one) => one.getBoundingClientRect();
const report = (fault, one) => faults.add(`${fault}: ${one.tagName} ${one.className}`);
for (const one of all("body *")) {
  if (box(one).left < 0 || box(one).right > width) report("off the page", one);
}
for (const one of all("h1, h3, p, figure, .source, button")) {
  if (one.scrollWidth > one.clientWidth + 1) report("cut", one);
}
for (const one of all("a, button, select, summary, input[type=text], label.check, .bars")) {
  if (Math.min(box(one).width, box(one).height) < target) report("small", one);
}
for (const ticks of all(".ticks")) {
  all("span", ticks).reduce((last, one) => (box(last).right + 2 > box(one).left && report("collides", ticks), one));
}
const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
const luminance = (colour) => [0.2126, 0.7152, 0.0722].reduce(
  (sum, weight, index) => sum + weight * ((channels(colour)[index] / 255 + 0.055) / 1.055) ** 2.4, 0.05);
const background = (one, colour = getComputedStyle(one).backgroundColor) =>
  channels(colour)[3] === 0 ? background(one.parentElement) : colour;
for (const one of all("h3, .note, .source, .reading, .ticks, .warning, summary, button:enabled")) {
  const ratio = luminance(getComputedStyle(one).color) / luminance(background(one));
  if (Math.max(ratio, 1 / ratio) < 4.5) report("faint", one);
}
return [[...faults], luminance(background(document.body)) < 0.5 ? "dark" : "light"];
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    names = [
        f"{site}/24F319046037A1B2_202605{day:02}_060000.WAV" for n, site in enumerate(SITES) for day in (1, 2 + 4 * n)
    ]
    folder = write_files(tmp_path_factory.mktemp("layout"), dict.fromkeys(names, recording(1, 10)))
    model = bank_of("wren").model
    classes = tuple(replace(model.classes[0], label=label) for label in LABELS)
    bank = TemplateBank.of(replace(model, classes=classes, rivals=np.zeros((30, 30), bool)))
    phrases = [(0.6, 1, 0.9, label) for label in LABELS] + [(1, 9, 0.45, LABELS[0])]
    place = {"offset_h": 2, "latitude": 37, "longitude": -6.4}
    recordings = {name: place | {"clock": f"2026-05-{name[-13:-11]} 06:00", "phrases": phrases} for name in names}
    failed = {"status": "failed", "failure": "content", "problem": LABELS[0], "duration_s": None}
    page_of(folder, bank, recordings | {f"{SITES[0]}/{LABELS[0]}.wav": failed}, hits=1)
    rows = [f"{names[0]},{start_s},{end_s},{label},{score}" for start_s, end_s, score, label in phrases]
    (folder / f"{LABELS[0]}.csv").write_text("\n".join(["file,start_s,end_s,label,score", *rows]), "utf-8")
    write_naming_page(folder / "lake", folder / "types.html", [folder / f"{LABELS[0]}.csv"])
    return folder / "report.html"


@pytest.mark.parametrize("name", ["report", "types"])
@pytest.mark.parametrize(("width", "target"), [(390, 44), (1280, 24)])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_everything_fits_and_can_be_read_and_hit(page, report, name, width, target, scheme):
    emulate(page, width, scheme)
    page.get(report.with_stem(name).as_uri())
    select(page, ".hit")[0].send_keys("w")
    assert page.execute_script(FAULTS, width, target) == [[], scheme]


@pytest.mark.parametrize("name", ["report", "types"])
def test_a_hit_is_judged_and_unjudged_by_touch(page, report, name):
    emulate(page, 390)
    page.get(report.with_stem(name).as_uri())
    tap(page, select(page, "[data-verdict=wrong]")[-1])
    WebDriverWait(page, 30).until(lambda _: select(page, ".hit.wrong"))
    tap(page, select(page, "#undo")[0])
    WebDriverWait(page, 30).until_not(lambda _: select(page, ".hit.wrong"))


def test_a_bar_is_read_by_touch(page):
    emulate(page, 390)
    tap(page, select(page, ".hours .bars")[0], across=13.5 / 24)
    WebDriverWait(page, 30).until(lambda _: texts(page, ".hours .reading")[0] == "13:00: not recorded")


def test_the_keyboard_keeps_its_hit_in_view(page):
    press(page, Keys.RIGHT, *[Keys.DOWN] * 9, *[Keys.UP] * 5)
    hit, bar = (
        page.execute_script(f"return {one}.getBoundingClientRect()")
        for one in ("document.activeElement", "document.querySelector('nav')")
    )
    assert bar["bottom"] <= hit["top"] < hit["bottom"] <= 844
