import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from birdseg_transforms import BirdsegError, Dictionary
from birdseg_transforms.audio.labelled import Label, LabelledRecording
from birdseg_transforms.audio.sound import Sound
from birdseg_transforms.cli.main import app
from birdseg_transforms.labels import read_labelled
from birdseg_transforms.method import Method
from birdseg_transforms.segmentation.training.clips import MAX_CLIPS, bird_clips
from birdseg_transforms.segmentation.training.train import train_dictionary
from birdseg_transforms.synthetic import backgrounds
from birdseg_transforms.synthetic.birds import Whistle
from tests.segmentation.songs import RATE, f1, labelled, recording, share_heard, share_marked
from tests.segmentation.test_hearing import VOICES

# A low call with many harmonics, which the built-in dictionary takes for a voice.
BELLOW = [Whistle(0.6, (290, 330, 310), overtone=0.85)]
PEEP = [Whistle(0.14, (2_700, 2_950, 3_000), overtone=0.05)]


def test_one_partly_labelled_recording_teaches_a_new_call_and_rain_stays_unmarked(tmp_path):
    samples, labels = recording(np.arange(1, 28, 1.9), 30, notes=BELLOW, gain=8)
    soundfile.write(tmp_path / "own.wav", samples, RATE)
    rows = "".join(f"own.wav,{label.start_s},{label.end_s},bellow\n" for label in labels[::2])
    (tmp_path / "labels.csv").write_text(f"file,start_s,end_s,label\n{rows}")

    done = CliRunner().invoke(app, ["train", "dictionary", f"{tmp_path}/labels.csv", "--output", f"{tmp_path}/own"])

    assert done.exit_code == 0, done.output
    own = Dictionary.load(tmp_path / "own")
    samples, labels = recording([1, 4.4, 6, 9.1], 12, notes=BELLOW, gain=6, seed=1)
    assert f1(Dictionary.default().segment(samples, RATE), labels, 12) < 0.5
    assert f1(own.segment(samples, RATE), labels, 12) > 0.8
    rains = [recording([], 8, background=backgrounds.rain, seed=seed)[0] for seed in range(100, 106)]
    assert np.mean([share_marked(own.segment(rain, RATE), 8) for rain in rains]) < 0.01


def judged(samples, segments, name="bird", *, wrong):
    labels = [Label(one.start_s, one.end_s, name, wrong=wrong) for one in segments]
    return replace(LabelledRecording.in_memory(Sound.of(samples, RATE), labels), partly_labelled=True)


def site(seed):
    """A frog that peeps like a bird, and birds between its calls."""
    frog, peeps = recording(np.arange(0.5, 38, 2), 40, notes=PEEP, gain=10, seed=seed)
    birds, songs = recording(np.arange(1.3, 38, 4), 40, gain=10, seed=seed + 1)
    return frog + birds, peeps, songs


def test_ten_wrong_verdicts_silence_a_frog_and_keep_the_birds():
    samples, peeps, _ = site(0)
    marked = [one for one in Dictionary.default().segment(samples, RATE) if share_heard([one], peeps)]
    own = train_dictionary([judged(samples, marked[:10], wrong=True)])

    samples, peeps, songs = site(5)
    before, after = Dictionary.default().segment(samples, RATE), own.segment(samples, RATE)
    assert share_heard(before, peeps) == 1
    assert share_heard(after, peeps) < 0.2
    assert f1(after, songs, 40) > 0.9
    for notes in VOICES.values():
        samples, labels = recording([1, 3.3, 5], 7, notes=notes, gain=10)
        assert share_heard(own.segment(samples, RATE), labels) == 1


@pytest.mark.parametrize("gain", [0.7, 20])
def test_ten_right_verdicts_lose_nothing(gain):
    samples, labels = recording(np.arange(1, 38, 1.3), 40, gain=gain, background=backgrounds.rain)
    before = Dictionary.default().segment(samples, RATE)
    own = train_dictionary([judged(samples, [one for one in before if share_heard([one], labels)][:10], wrong=False)])
    assert f1(own.segment(samples, RATE), labels, 40) > f1(before, labels, 40) - 0.01


def test_background_recordings_are_not_marked_any_more():
    frog = labelled(np.arange(0.5, 18, 2), 20, marked=0, notes=PEEP, gain=10)
    own = train_dictionary([labelled([1, 3, 5], 7, gain=10)], [frog])
    samples, _, songs = site(5)
    assert f1(own.segment(samples, RATE), songs, 40) > 0.9


def test_a_wrong_verdict_on_a_phrase_does_not_silence_the_bird_that_it_is(tmp_path):
    samples, labels = recording(np.arange(1, 18, 2), 20, gain=10)
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    rows = [f"a.wav,{one.start_s},{one.end_s},wren,{'wrong' if i else 'right'}\n" for i, one in enumerate(labels)]
    (tmp_path / "verdicts.csv").write_text("".join(["file,start_s,end_s,label,verdict\n", *rows]))

    done = CliRunner().invoke(app, ["train", "dictionary", f"{tmp_path}/verdicts.csv", "--output", f"{tmp_path}/own"])

    assert "Left out 8 wrong verdicts: only those labelled 'bird'" in done.output
    assert share_heard(Dictionary.load(tmp_path / "own").segment(samples, RATE), labels) == 1


def test_an_own_dictionary_is_the_same_each_time_and_after_saving():
    first, second = (train_dictionary([labelled([1, 3, 5], 7, notes=BELLOW, gain=8)]) for _ in range(2))
    samples, copy = recording([2], 5, notes=BELLOW, gain=8)[0], Dictionary.from_bytes(first.to_bytes())
    assert copy.id == second.id != Dictionary.default().id
    assert copy.segment(samples, RATE) == first.segment(samples, RATE) != []


def test_a_clip_of_one_short_note_is_learnt_from(tmp_path):
    soundfile.write(tmp_path / "note.wav", recording([0], 0.09, notes=[replace(BELLOW[0], duration_s=0.09)])[0], RATE)
    assert train_dictionary(read_labelled([tmp_path / "note.wav"])).scorer.adaptation


def test_a_clip_that_is_all_call_teaches_it(tmp_path):
    notes, duration_s = BELLOW, BELLOW[0].duration_s
    soundfile.write(tmp_path / "call.wav", recording([0], duration_s, notes=notes, gain=8)[0], RATE)
    samples, labels = recording([1, 3.3, 5], 7, notes=notes, gain=8, seed=1)
    assert share_heard(train_dictionary(read_labelled([tmp_path / "call.wav"])).segment(samples, RATE), labels) == 1


def test_only_training_from_scratch_needs_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    birds = [labelled([1, 3, 5], 7, notes=BELLOW, gain=8)]
    assert train_dictionary(birds).scorer.adaptation
    with pytest.raises(BirdsegError, match=r"--from-scratch needs PyTorch.*\[train\]"):
        train_dictionary(birds, from_scratch=True)


def test_the_papers_dictionary_has_ten_unit_atoms_of_2565_values_and_finds_its_bird():
    dictionary = train_dictionary([labelled([1, 3, 5], 7, gain=30)], method=Method.PAPER)
    atoms = dictionary.scorer.atoms.reshape(10, 2_565)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1, atol=1e-5)
    samples, labels = recording([1, 2.5, 4.2, 6.4], 8, gain=30, seed=1)
    assert f1(dictionary.segment(samples, RATE), labels, 8) > 0.8


def test_unmarked_sound_teaches_nothing_unless_the_labels_are_complete():
    partly = labelled([1, 4], 7, marked=1)
    (few,), (complete,) = (bird_clips([partly], complete_labels=flag) for flag in (False, True))
    assert few.known[100:140].all()
    assert not few.known[405:435].any()
    assert few.known[200:350].mean() > 0.9
    assert complete.known.all()


def test_only_a_bounded_part_of_a_long_recording_is_read():
    sound, asked = Sound.of(recording([1], 7)[0], RATE), []
    labels = tuple(Label(start_s + 1, start_s + 1.4) for start_s in range(0, 70_000, 7))
    bird_clips(
        [LabelledRecording("long", 70_000, labels, lambda *span: asked.append(span) or sound)], complete_labels=True
    )
    assert len(asked) == MAX_CLIPS
    assert asked[-1][1] == 70_000


@pytest.mark.parametrize("labels", [[], [Label(1, 1.4, "wren", wrong=True)]])
def test_labels_that_mark_no_bird_are_refused(labels):
    with pytest.raises(BirdsegError, match="no label covers any sound"):
        train_dictionary([LabelledRecording.in_memory(Sound.of(recording([1], 3)[0], RATE), labels)])
