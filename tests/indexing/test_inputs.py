import os

import pytest

from birdseg_transforms import BirdsegError
from birdseg_transforms.indexing import inputs
from birdseg_transforms.indexing.inputs import files_of, input_groups, input_urls, require_recordings
from birdseg_transforms.storage import read_bytes
from tests.archives import write_files

NAMES = ["a [1].WAV", "b, 50% #2.wave", "site/été.flac", "site/deep/c.mp3", "site/d.wac", "site/e.tar"]
LITTER = ["._a.WAV", "CONFIG.TXT", "$RECYCLE.BIN/old.wav", "site/photo.jpg"]


@pytest.fixture
def top(tmp_path):
    return write_files(tmp_path / "top [2026]", dict.fromkeys([*NAMES, *LITTER], b"x"))


def listed(*urls):
    return [file for url in input_urls(urls) for source in input_groups(url) for file in files_of(source)]


def names(top, *urls):
    return sorted({file.uri.removeprefix("file://").removeprefix(f"{top}/") for file in listed(*urls)})


def test_a_folder_gives_its_recordings_and_no_litter(top):
    assert names(top, top) == sorted(NAMES)


def test_files_that_a_shell_expanded_are_like_their_folder(top):
    assert names(top, *(path for path in top.iterdir() if path.name != "$RECYCLE.BIN")) == sorted(NAMES)


@pytest.mark.parametrize("store", ["local", "s3"])
def test_patterns(top, request, store):
    if store == "s3":
        top = write_files(f"{request.getfixturevalue('s3').url}/top [2026]", dict.fromkeys([*NAMES, *LITTER], b"x"))
    expected = {
        "a [1].WAV": ["a [1].WAV"],
        "*.WAV": ["a [1].WAV"],
        "**/*.mp3": ["site/deep/c.mp3"],
        "site/d*": ["site/d.wac", "site/deep/c.mp3"],
        "s?te/[de].*": ["site/d.wac", "site/e.tar"],
        "**": sorted(NAMES),
    }
    assert {pattern: names(top, f"{top}/{pattern}") for pattern in expected} == expected


def test_links_end_and_lead_to_one_uri(top, tmp_path):
    (top / "site/loop").symlink_to(top)
    (top / "self").symlink_to("self")
    (top / "alias.WAV").symlink_to("a [1].WAV")
    (tmp_path / "shortcut").symlink_to(top)
    os.mkfifo(top / "pipe.wav")
    assert names(top, top, tmp_path / "shortcut", top / "site/../site") == sorted(NAMES)


def test_a_name_that_is_not_utf8_can_be_stored_and_opened(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.wav")).write_bytes(b"x")
    (file,) = listed(tmp_path)
    assert file.uri.encode().endswith(rb"caf\xe9.wav")
    assert read_bytes(file.uri) == b"x"


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("list.txt", "# May\n\n{top}/b, 50% #2.wave\r\n  site/été.flac  \n", "utf-8"),
        ("list.txt", '"b, 50% #2.wave"\r\n.\\site\\été.flac', "utf-16"),
        ("list.csv", 'Survey 2026\nsite,path,notes\n1,"b, 50% #2.wave",\n,,\n2,site/été.flac,wind\n', "utf-8-sig"),
        ("list.csv", 'notes,path\n"two\nlines",site/été.flac\n,"b, 50% #2.wave"\n', "utf-8"),
        ("list.csv", "Nr;Datei\n1;b, 50% #2.wave\n2;site/été.flac\n", "cp1252"),
        ("list.csv", "b, 50% #2.wave\nsite/été.flac\n", "utf-8"),
        ("list.tsv", "name\turi\nb.wav\tfile://{top}/b, 50% #2.wave\nété.flac\tfile://{top}/site/été.flac\n", "utf-8"),
    ],
)
def test_manifests_as_people_save_them(top, name, text, encoding):
    (top / name).write_bytes(text.format(top=top).encode(encoding))
    assert names(top, top / name) == ["b, 50% #2.wave", "site/été.flac"]


@pytest.mark.parametrize("header", ["", "path\n", "Survey of May\nFolder\n"])
def test_every_missing_entry_is_reported(top, header):
    (top / "list.txt").write_text(f"{header}soutth\nsite/deep\nsite/2026.05.01\nsite/b.wva\nnorht\nsite/photo.jpg\n")
    assert names(top, top / "list.txt") == ["norht/", "site/2026.05.01/", "site/b.wva", "site/deep/c.mp3", "soutth/"]


@pytest.mark.parametrize("text", ["file,deployment\nsite/deep,one\nother,two\n", "Nr;Ordner\n1;other\n2;site/deep\n"])
def test_a_table_may_list_folders(top, text):
    write_files(top, {"list.csv": text.encode(), "other/f.wav": b"x"})
    assert names(top, top / "list.csv") == ["other/f.wav", "site/deep/c.mp3"]


def test_no_line_of_a_plain_list_is_taken_for_a_title_or_a_header(top):
    (top / "list.csv").write_text("North Fenn\nsite/deep\nrecordings\n")
    assert names(top, top / "list.csv") == ["North Fenn/", "recordings/", "site/deep/c.mp3"]


def test_a_stray_quotation_mark_swallows_no_line(top):
    (top / "list.csv").write_text('file,notes\nsite/été.flac,"5 m up\nsite/deep/c.mp3,ok\n')
    with pytest.raises(BirdsegError, match="quotation mark"):
        names(top, top / "list.csv")


def test_a_long_manifest_is_shared_out_and_keeps_what_is_missing(top, monkeypatch):
    monkeypatch.setattr(inputs, "ENTRIES_PER_GROUP", 2)
    (top / "list.txt").write_text("a [1].WAV\ngone.wav\nsite/deep\nsite/dep\n")
    assert len(list(input_groups(str(top / "list.txt")))) == 2
    versions = {os.path.basename(file.uri.rstrip("/")): bool(file.version) for file in listed(top / "list.txt")}
    assert versions == {"a [1].WAV": True, "gone.wav": False, "c.mp3": True, "dep": False}


@pytest.mark.parametrize(
    ("urls", "message"),
    [
        (["site", "stie"], "stie: no such file or folder"),
        (["*.ogg"], "nothing matches"),
        (["site/photo.jpg"], "no recordings found"),
        (["list.txt"], "gone.wav, for one, cannot be reached"),
    ],
)
def test_inputs_without_recordings_are_refused(top, urls, message):
    (top / "list.txt").write_text("gone.wav")
    with pytest.raises(BirdsegError, match=message):
        require_recordings(input_urls([top / url for url in urls]))


def test_an_unset_variable_does_not_mean_the_current_folder():
    with pytest.raises(BirdsegError, match="empty text"):
        input_urls([""])
