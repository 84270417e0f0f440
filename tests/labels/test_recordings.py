import tarfile

import numpy as np
import pytest

from birdseg_transforms.audio.labelled import Label
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.labels import read_background, read_labelled
from tests.archives import packed, write_files
from tests.recorders import RATE, noise, wav

AUDIO = wav(noise(4 * RATE))
TRACK = b"1\t2\twren\n"
WREN = Label(1, 2, "wren")


def table(*names, end_s=2):
    return "\n".join(["file,start_s,end_s,label", *(f"{name},1,{end_s},wren" for name in names)]).encode()


def by_path(recordings, folder):
    return {each.name.removeprefix(f"{folder}/"): each.labels for each in recordings}


@pytest.mark.parametrize(
    "name", ["x.1.Table.1.selections.txt", "x.1.txt", "x.1.wav.txt", "X.1_labels.txt", "x.1.TextGrid"]
)
def test_a_one_file_table_is_named_after_its_recording(name, tmp_path):
    write_files(tmp_path, {name: TRACK, "x.1.WAV": AUDIO, "x.WAV": AUDIO})
    assert by_path(read_labelled([tmp_path / name]), tmp_path) == {"x.1.WAV": (WREN,)}


@pytest.mark.parametrize(
    "name",
    [
        "site/é [1].flac",
        "é [1].flac",
        "É [1].WAV",
        "e\u0301 [1]",
        r"C:\Users\ana\site\é [1].wav",
        "/Volumes/SD/é [1].flac",
    ],
)
def test_audio_is_found_by_name(name, tmp_path):
    write_files(tmp_path, {"labels/all.csv": table(name), "audio/site/é [1].flac": AUDIO})
    (recording,) = read_labelled([tmp_path / "labels"], tmp_path / "audio")
    assert (recording.labels, recording.duration_s) == ((WREN,), 4)
    np.testing.assert_array_equal(recording.read(1, 2).samples, noise(4 * RATE)[RATE : 2 * RATE])


def test_folders_tell_apart_recordings_of_one_name(tmp_path):
    files = {"audio/north/x.wav": AUDIO, "audio/south/x.wav": AUDIO, "labels/south/x.txt": TRACK}
    write_files(tmp_path, files | {"paths.csv": table(r"D:\north\x.wav"), "bare.csv": table("x.wav")})
    for labels, site in (("labels", "south"), ("paths.csv", "north")):
        assert [*by_path(read_labelled([tmp_path / labels], tmp_path / "audio"), tmp_path)] == [f"audio/{site}/x.wav"]
    with pytest.raises(BirdsegError, match=r"'x.wav' may be .*north.* or .*south"):
        read_labelled([tmp_path / "bare.csv"])


def test_a_url_follows_a_moved_archive_but_never_to_another_site(tmp_path):
    tables = {f"{site}.csv": table(f"file://{tmp_path}/old/{site}/x.wav") for site in ("north", "south")}
    write_files(tmp_path, tables | {"new/north/x.wav": AUDIO})
    assert [*by_path(read_labelled([tmp_path / "north.csv"]), tmp_path)] == ["new/north/x.wav"]
    with pytest.raises(BirdsegError, match="no recording named"):
        read_labelled([tmp_path / "south.csv"])


def test_audio_may_be_one_file_of_any_name(tmp_path):
    write_files(tmp_path, {"Label Track.txt": TRACK, "x.wav": AUDIO})
    assert by_path(read_labelled([tmp_path / "Label Track.txt"], tmp_path / "x.wav"), tmp_path) == {"x.wav": (WREN,)}


def test_doubled_views_count_once_and_points_are_left_out(tmp_path, caplog):
    write_files(tmp_path, {"x.txt": b"3\t3\tpoint\n" + TRACK * 2, "x.wav": AUDIO})
    assert read_labelled([tmp_path])[0].labels == (WREN,)
    assert "x.txt, line 1: a point" in caplog.text


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (table("x.wav", "y.wav", "z.wav"), r"a.csv, line 3: no recording named 'y.wav'.*--audio \(and 1 more"),
        (
            table("x.wav", end_s=200),
            "a.csv, line 2: the label from 1 to 200 s lies outside 'x.wav', which lasts 4.00 s",
        ),
        (table("bad.wav"), "bad.wav: not audio"),
    ],
)
def test_missing_audio_and_labels_outside_it_are_named(labels, message, tmp_path):
    write_files(tmp_path, {"a.csv": labels, "x.wav": AUDIO, "bad.wav": b"some text, and more"})
    with pytest.raises(BirdsegError, match=message):
        read_labelled([tmp_path / "a.csv"])


def test_complete_labels_cover_their_folder_but_not_what_verdicts_mention(tmp_path):
    far = f"tar://far.wav::file://{tmp_path}/shard.tar"
    verdicts = f"file,start_s,end_s,label,verdict\n{far},1,2,wren,right\nfile://{tmp_path}/set/x.wav,1,2,wren,wrong"
    files = {"set/a.csv": table("x.wav"), "set/x.wav": AUDIO, "set/quiet.wav": AUDIO, "unrelated.wav": AUDIO}
    write_files(tmp_path, files | {"verdicts.csv": verdicts.encode(), "shard.tar": packed("tar", {"far.wav": AUDIO})})
    recordings = read_labelled([tmp_path / "set/a.csv", tmp_path / "verdicts.csv"], include_unlabelled=True)
    assert by_path(recordings, tmp_path) == {
        "set/quiet.wav": (),
        "set/x.wav": (Label(1, 2, "wren", wrong=True),),
        far: (WREN,),
    }
    assert [each.partly_labelled for each in recordings] == [False, False, True]


def test_one_unreadable_neighbour_does_not_stop_training(tmp_path, caplog):
    write_files(tmp_path, {"a.csv": table("x.wav"), "x.wav": AUDIO, "empty.wav": b"", "._x.wav": b"litter"})
    assert [*by_path(read_labelled([tmp_path / "a.csv"], include_unlabelled=True), tmp_path)] == ["x.wav"]
    assert by_path(read_background(tmp_path), tmp_path) == {"x.wav": ()}
    assert "empty.wav: the file is empty" in caplog.text


@pytest.mark.parametrize("container", ["north.tar", "north.tar.gz", "north.zip"])
@pytest.mark.parametrize("audio", [None, "audio", "container"])
def test_audio_is_found_in_a_container(container, audio, tmp_path):
    kind = container.split(".")[1]
    content = packed(kind, {"quiet.wav": AUDIO, "x.wav": AUDIO}, container.endswith("gz"))
    others = {"audio/south.tar": packed("tar", {"x.wav": AUDIO}), "north/x.txt": TRACK}
    write_files(tmp_path, {f"audio/{container}": content, **others})
    audio_url = audio and tmp_path / "audio" / (container if audio == "container" else "")
    quiet, marked = read_labelled([tmp_path], audio_url, include_unlabelled=True)
    assert (marked.name, marked.labels) == (f"{kind}://x.wav::file://{tmp_path}/audio/{container}", (WREN,))
    assert quiet.labels == ()
    np.testing.assert_array_equal(marked.read(1, 2).samples, noise(4 * RATE)[RATE : 2 * RATE])


@pytest.mark.parametrize("name", ["a.tar", "a.tgz"])
def test_a_tar_is_not_walked_for_each_excerpt(name, tmp_path, monkeypatch):
    content = packed("tar", dict.fromkeys(["x.wav", "y.wav"], AUDIO), name == "a.tgz")
    write_files(tmp_path, {name: content, "a.csv": table(*(f"tar://{one}.wav::{tmp_path}/{name}" for one in "xy"))})
    recordings = read_labelled([tmp_path / "a.csv"])
    monkeypatch.delattr(tarfile, "open")
    assert [one.read(1, 2).duration_s for one in recordings] == [1, 1]


def test_containers_are_not_opened_for_audio_that_lies_loose(tmp_path, caplog):
    write_files(tmp_path, {"x.Table.1.selections.txt": TRACK, "x.wav": AUDIO, "damaged.zip": b"PK"})
    assert [*by_path(read_labelled([tmp_path], include_unlabelled=True), tmp_path)] == ["x.wav"]
    assert not caplog.messages


def test_labels_and_audio_on_an_object_store(bucket):
    write_files(bucket.url, {"labels/x.txt": TRACK, "audio/x.wav": AUDIO})
    (recording,) = read_labelled([f"{bucket.url}/labels"], f"{bucket.url}/audio")
    assert (recording.labels, recording.read(1, 2).duration_s) == ((WREN,), 1)


def test_labels_and_audio_on_a_web_server(web):
    web.files = {
        "x.Table.1.selections.txt": TRACK,
        "x.WAV": AUDIO,
        "all.csv": table("x.WAV"),
        "bad.csv": table("y.wav"),
    }
    for name in ("x.Table.1.selections.txt", "all.csv"):
        assert by_path(read_labelled([f"{web.url}/{name}"]), web.url) == {"x.WAV": (WREN,)}
    with pytest.raises(BirdsegError, match="no recording named"):
        read_labelled([f"{web.url}/bad.csv"])


def test_labels_of_a_missing_site_do_not_attach_to_another_sites_recording_of_that_name(tmp_path):
    write_files(tmp_path, {"labels.csv": table("south/x.wav"), "north/x.wav": AUDIO})
    with pytest.raises(BirdsegError, match=r"south/x\.wav"):
        read_labelled([tmp_path / "labels.csv"])
