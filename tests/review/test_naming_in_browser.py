import pytest
from selenium.webdriver.support.select import Select

from birdseg_transforms import BirdsegError, TemplateBank
from tests.archives import index, write_files
from tests.cli.test_index import birdseg
from tests.queries.soundscapes import survey
from tests.review.browser import downloaded, needs_chromium, press, select

NAME = '=1+"1", </script><img src=x onerror="document.title=1"> é'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("naming")
    index(write_files(folder / "archive", survey()[0]), folder / "lake")
    birdseg("discover", folder / "lake", "--output", folder / "types.csv")
    birdseg("report", folder / "lake", "--show", folder / "types.csv", "--hits", 2, "--output", folder / "types.html")
    return folder


@pytest.fixture
def report(folder):
    return folder / "types.html"


def saved(page, tmp_path):
    select(page, "#save")[0].click()
    return downloaded(page, tmp_path / "labels.csv")


@needs_chromium
def test_named_merged_and_rejected_types_train_a_bank(page, folder, tmp_path):
    names = select(page, ".name")
    assert len(names) == 4
    names[0].send_keys(NAME)
    names[2].send_keys("wren sws")
    Select(select(page, ".merge")[1]).select_by_visible_text(NAME)
    select(page, "#only-named")[0].send_keys(" ")
    select(page, ".hit")[0].send_keys("w")
    page.execute_script("unsaved = false")
    page.refresh()

    assert select(page, "#tally")[0].text == "Classes: 2, examples: 11, rejected: 1"
    rows = saved(page, tmp_path)
    assert [row["label"] for row in rows] == [f"'{NAME}"] * 8 + ["wren sws"] * 4
    assert [row["verdict"] for row in rows] == ["wrong"] + [""] * 11
    birdseg("train", "templates", tmp_path / "saved.csv", "--output", tmp_path / "named.templates")
    assert TemplateBank.load(tmp_path / "named.templates").labels == [NAME, "wren sws"]

    birdseg("report", folder / "lake", "--show", tmp_path / "saved.csv", "--output", tmp_path / "again.html")
    page.get((tmp_path / "again.html").as_uri())
    assert [heading.text for heading in select(page, "h3")] == [NAME, "wren sws"]
    assert len(select(page, ".hit.wrong")) == 1


@needs_chromium
def test_a_merge_and_a_rejection_can_be_taken_back(page, tmp_path):
    Select(select(page, ".merge")[1]).select_by_visible_text("song-01")
    assert "song-02" not in [option.text for option in Select(select(page, ".merge")[0]).options]
    Select(select(page, ".merge")[1]).select_by_index(0)
    select(page, ".hit")[0].send_keys("w")
    press(page, "w", "z", "\ue012", "u")
    rows = saved(page, tmp_path)
    assert (len({row["label"] for row in rows}), {row["verdict"] for row in rows}) == (4, {""})


@needs_chromium
def test_a_name_survives_a_merge_and_a_weak_hit_needs_a_verdict(page, folder, tmp_path):
    lines = (folder / "types.csv").read_text().splitlines()
    weak = [f"{line.rpartition(',')[0]},0.1".replace("note-01", "peep") for line in lines if "note-01" in line][:3]
    songs = [line for line in lines if "song-0" in line]
    (tmp_path / "hits.csv").write_text("\n".join([lines[0], *songs, *weak]))
    birdseg("report", folder / "lake", "--show", tmp_path / "hits.csv", "--hits", 2, "--output", tmp_path / "hits.html")
    page.get((tmp_path / "hits.html").as_uri())

    select(page, ".name")[0].send_keys("a  wren")
    Select(select(page, ".merge")[0]).select_by_visible_text("song-02")
    select(page, "#only-named")[0].click()
    select(page, ".unsure [data-verdict=right]")[0].click()
    assert [(row["label"], row["verdict"]) for row in saved(page, tmp_path)] == [("a wren", "")] * 8 + [
        ("peep", "right")
    ]


def test_only_chosen_members_are_shown(folder, tmp_path):
    words = ["report", folder / "lake", "--show", folder / "types.csv", "--output", tmp_path / "a.html"]
    assert "Hits: 6 " in birdseg(*words, "--label", "song-01", "--deployment", "south")
    with pytest.raises(BirdsegError, match="nothing of the class 'wren'"):
        birdseg(*words, "--label", "wren")
    with pytest.raises(BirdsegError, match="nothing to show"):
        birdseg(*words, "--threshold", 1)
