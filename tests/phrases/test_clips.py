"""Audio clips as examples."""

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from birdseg_transforms import BirdsegError, TemplateBank
from birdseg_transforms.cli.main import app
from birdseg_transforms.labels import read_labelled
from birdseg_transforms.phrases.training import train_templates
from birdseg_transforms.synthetic.birds import Whistle
from tests.phrases.scenes import RATE, SONGS, f1, in_turn, scene


def write_clip(path, name, *, before_s=0.8, after_s=1.5, seed=0, songs=SONGS):
    samples, (label,) = scene([(before_s, name)], 40, songs=songs, seed=seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples[: round((label.end_s + after_s) * RATE)], RATE)
    return label


def test_a_clip_alone_is_its_own_class_and_loses_its_quiet_ends(tmp_path):
    truth = write_clip(tmp_path / "Tawny owl.v2.FLAC", "low")
    ((label,),) = (one.labels for one in read_labelled([tmp_path / "Tawny owl.v2.FLAC"]))
    assert label.name == "Tawny owl.v2"
    assert (label.start_s, label.end_s) == pytest.approx((truth.start_s, truth.end_s), abs=0.03)


@pytest.mark.parametrize("ends_s", [0, 0.1, 2])
@pytest.mark.parametrize("count", [1, 3])
def test_folders_of_clips_are_classes(tmp_path, ends_s, count):
    for name in SONGS:
        for seed in range(count):
            write_clip(tmp_path / "clips" / name / f"{seed}.wav", name, before_s=ends_s, after_s=ends_s, seed=seed)
    (tmp_path / "clips/low/._0.wav").write_bytes(b"a resource fork")

    done = CliRunner().invoke(app, ["train", "templates", f"{tmp_path}/clips", "--output", f"{tmp_path}/bank"])

    assert done.exit_code == 0, done.output
    samples, labels = scene(in_turn([*SONGS] * 3), 11, seed=9)
    assert f1(TemplateBank.load(tmp_path / "bank").detect(samples, RATE), labels) == 1


def test_a_whistle_that_fills_its_clip_is_not_taken_for_the_noise_floor(tmp_path):
    songs = {"plain": [Whistle(0.6, (3_000, 3_020))]}
    write_clip(tmp_path / "plain.wav", "plain", before_s=0, after_s=0, songs=songs)
    samples, labels = scene(in_turn(["plain"] * 3, 3), 11, songs=songs, seed=9)
    assert f1(train_templates(read_labelled([tmp_path / "plain.wav"])).bank.detect(samples, RATE), labels) == 1


def test_clips_and_label_files_mix_and_a_folder_with_labels_holds_no_clips(tmp_path):
    write_clip(tmp_path / "high.wav", "high")
    label = write_clip(tmp_path / "site/a.wav", "low")
    write_clip(tmp_path / "site/unmarked.wav", "low")
    (tmp_path / "site/labels.csv").write_text(f"file,start_s,end_s,label\na.wav,{label.start_s},{label.end_s},low\n")
    found = read_labelled([tmp_path / "site", tmp_path / "high.wav"])
    assert [(one.labels[0].name, one.is_clip) for one in found] == [("low", False), ("high", True)]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(np.zeros(8_000), "a.wav holds no sound"), (np.ones(61 * 8_000) / 9, "a.wav is 61 s long.*give a label file")],
)
def test_what_is_no_example_is_named(tmp_path, samples, cause):
    soundfile.write(tmp_path / "a.wav", samples, 8_000)
    with pytest.raises(BirdsegError, match=cause):
        read_labelled([tmp_path])


def test_links_keep_the_names_that_the_user_gave(tmp_path):
    for name in SONGS:
        write_clip(tmp_path / f"pool/{name}-original.wav", name)
        (tmp_path / "clips" / name).mkdir(parents=True)
        (tmp_path / "clips" / name / "1.wav").symlink_to(tmp_path / f"pool/{name}-original.wav")
    assert {one.labels[0].name for one in read_labelled([tmp_path / "clips"])} == {*SONGS}
    assert read_labelled([tmp_path / "clips/low/1.wav"])[0].labels[0].name == "1"


def test_the_user_is_told_that_a_folder_was_taken_for_clips(tmp_path, caplog):
    write_clip(tmp_path / "site/a.wav", "low")
    read_labelled([tmp_path / "site"])
    assert "there is no label file in" in caplog.text
    assert "taken for one example" in caplog.text


def test_a_broad_call_that_fills_its_clip_is_found(tmp_path):
    songs = {"quack": [Whistle(0.2, (700, 760, 680), overtone=0.95)]}
    write_clip(tmp_path / "quack.wav", "quack", before_s=0, after_s=0, songs=songs)
    samples, labels = scene(in_turn(["quack"] * 3, 3), 11, songs=songs, seed=9)
    assert f1(train_templates(read_labelled([tmp_path / "quack.wav"])).bank.detect(samples, RATE), labels) == 1
