from dataclasses import replace

import numpy as np
import pytest
import soundfile
import typer
from typer.testing import CliRunner

from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.cli.train_templates import train_templates as command
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.phrases.bank import TemplateBank
from birdseg_transforms.phrases.training import train_templates
from birdseg_transforms.phrases.training.excerpts import choose_excerpts
from birdseg_transforms.synthetic.birds import Whistle
from tests.phrases.scenes import RATE, SONGS, f1, in_turn, recording, scene, trained

KINDS = {
    "30 ms": [Whistle(0.03, (6_000, 4_000))],
    "5 s": [Whistle(0.3, (pitch, pitch * 1.2), 0.12) for pitch in [2_000, 3_500, 2_600, 4_400] * 3],
    "dove": [Whistle(0.25, (480, 560), 0.1), Whistle(0.45, (570, 540, 470))],
    "bittern": [Whistle(0.5, (140, 175, 150))],
}


@pytest.mark.parametrize("name", KINDS)
def test_short_long_and_low_phrases(name):
    every_s = 2 + sum(note.duration_s + note.rest_s for note in KINDS[name])
    examples, (samples, labels) = (
        scene(in_turn([name] * 4, every_s), 1 + 4 * every_s, songs=KINDS, seed=seed) for seed in (0, 1)
    )
    training = train_templates([recording(*examples)])
    assert f1(training.bank.detect(samples, RATE), labels) == 1
    assert training.reports[0].low_hz < KINDS[name][0].contour_hz[-1] * 1.1 < training.reports[0].high_hz * 1.3


def test_a_marked_band_above_the_standard_grid():
    songs = {"thin": [Whistle(0.1, (13_000, 15_000), 0.02), Whistle(0.1, (15_000, 12_500))]}
    samples, labels = scene(in_turn(["thin"] * 6), 10, songs=songs, rate=48_000)
    marked = [replace(label, low_hz=12_000, high_hz=15_500) for label in labels[:4]]
    assert f1(train_templates([recording(samples, marked, 48_000)]).bank.detect(samples, 48_000), labels) == 1


def test_a_marked_band_keeps_another_bird_out_of_the_template():
    samples, labels = scene([(at, name) for at in (1, 3, 5, 7) for name in SONGS], 9)
    marked = [replace(label, low_hz=1_500, high_hz=3_000) for label in labels if label.name == "low"]
    assert train_templates([recording(samples, marked)]).reports[0].high_hz < 3_500


@pytest.mark.parametrize("count", [1, 2, 4])
def test_unmarked_occurrences_are_found_not_learnt_as_negatives(count):
    samples, labels = scene(in_turn(["low"] * 16), 26)
    training = train_templates([recording(samples, labels[:count])])
    assert f1(training.bank.detect(samples, RATE), labels) == 1
    assessment = training.reports[0].assessment
    assert assessment is None if count == 1 else assessment.unmarked_hits == 16 - count


def test_a_partly_labelled_recording_is_never_complete():
    marked, (samples, labels) = scene(in_turn(["low"] * 4), 8), scene(in_turn(["low"] * 20), 32, seed=1)
    reviewed = replace(recording(samples, labels[:1]), partly_labelled=True)
    bank = train_templates([recording(*marked), reviewed], complete_labels=True).bank
    assert f1(bank.detect(samples, RATE), labels) == 1


def test_wrong_verdicts_silence_a_lookalike():
    songs = SONGS | {"mimic": [SONGS["low"][0], Whistle(0.16, (2_500, 1_900, 1_800))]}
    samples, labels = scene(in_turn(["low", "mimic"] * 5), 17, songs=songs)
    examples, mimics = labels[::2], [replace(label, name="low", wrong=True) for label in labels[1::2]]
    repeated = [replace(label, start_s=label.start_s + 0.01) for label in examples]
    later, truth = scene(in_turn(["low", "mimic"] * 4), 14, songs=songs, seed=1)

    before = train_templates([recording(samples, examples)])
    after = train_templates([recording(samples, examples + mimics + repeated)])

    assert f1(before.bank.detect(later, RATE), truth[::2]) < 1
    assert f1(after.bank.detect(later, RATE), truth[::2]) == 1
    assert after.reports[0].examples == 5


def test_the_same_labels_give_the_same_bank():
    assert trained.__wrapped__().bank.id == trained().bank.id


def test_only_a_bounded_part_of_long_recordings_is_read():
    labels = tuple(Label(at, at + 0.3, f"class {at % 7}") for at in range(5, 12 * 3_600, 11))
    excerpts = choose_excerpts([LabelledRecording("night", 12 * 3_600, labels, read=None)])
    assert sum(one.end_s - one.start_s for one in excerpts) < 1_600
    assert len({label.name for one in excerpts for label in one.examples}) == 7


def test_examples_far_into_a_long_recording():
    samples, labels = scene([(at, "low") for at in (0, 29.0, 333.3, 600.1, 899.6)], 900, rate=8_000)
    report = train_templates([recording(samples, labels, 8_000)]).reports[0]
    assert (report.examples, report.assessment.recall) == (5, 1)


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (Label(1, 1.2, "a"), "the examples of 'a' hold no sound"),
        (Label(20, 20.2, "a"), "the examples of 'a' lie outside their recordings"),
        (Label(1, 32, "a"), "no label marks an example"),
        (Label(1, 1.2, "a", wrong=True), "no label marks an example"),
    ],
)
def test_nothing_to_learn_from(label, cause):
    with pytest.raises(BirdsegError, match=cause):
        train_templates([recording(np.zeros(13 * RATE, np.float32), [label])])


def test_the_command_reports_weak_classes_and_misfits(tmp_path):
    samples, labels = scene(in_turn(["low"] * 6 + ["high"] * 2), 16)
    labels += [Label(14, 14.3, "low"), Label(1, 1.005, "low")]
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    rows = [f"a.wav,{one.start_s},{one.end_s},{one.name.replace('high', '[bold]x')}\n" for one in labels]
    (tmp_path / "labels.csv").write_text("".join(["file,start_s,end_s,label\n", *rows]))
    app = typer.Typer()
    app.command()(command)

    result = CliRunner().invoke(app, [str(tmp_path / "labels.csv"), "--output", str(tmp_path / "bank")])

    assert TemplateBank.load(tmp_path / "bank").labels == ["[bold]x", "low"]
    assert result.stdout.splitlines()[1].split()[:2] == ["[bold]x", "2"]
    assert "[bold]x: any estimate from 2 examples is weak" in result.stdout
    assert "low: 1 of 7 fit badly: a.wav at 14.00 s" in result.stdout
    assert "Left out 1 label too short or too long for a phrase: a.wav at 1.00 s" in result.stdout


def test_a_label_whose_name_was_forgotten_makes_no_rival_class():
    samples, labels = scene(in_turn(["dove"] * 5, 2), 11, songs=KINDS)
    training = train_templates([recording(samples, [*labels[:4], replace(labels[4], name="")])], complete_labels=True)
    assert training.bank.labels == ["dove"]
    assert [source.label.start_s for source in training.nameless] == [labels[4].start_s]
    assert len(training.bank.detect(samples, RATE)) == 5
