"""Models that release 0.1 wrote from the first six songs of `recording`, with the ids and rows that it gave."""

import itertools
import json
from dataclasses import astuple
from pathlib import Path

import pytest

from birdseg_transforms import BirdsegError, Dictionary, TemplateBank
from tests.released.recording import RATE, recording

FOLDER = Path(__file__).parent / "0.1"
WRITTEN = json.loads((FOLDER / "rows.json").read_text())


def load(name):
    return (Dictionary if name.endswith(".dictionary") else TemplateBank).load(FOLDER / name)


@pytest.mark.parametrize("name", WRITTEN)
def test_gives_its_old_rows(name):
    model, samples = load(name), recording()[0]
    found = (
        model.segment(samples, RATE) if isinstance(model, Dictionary) else model.detect(samples, RATE, threshold=0.3)
    )
    assert len(found) == len(WRITTEN[name]["rows"]) > 10
    for row, written in zip(found, WRITTEN[name]["rows"], strict=True):
        assert list(astuple(row)) == pytest.approx(written, abs=2e-3)


@pytest.mark.parametrize("name", WRITTEN)
def test_keeps_its_id_and_format_when_saved_again(name):
    model = load(name)
    copy = type(model).from_bytes(model.to_bytes())
    assert (model.id, copy.id, copy.file.version) == (WRITTEN[name]["id"], WRITTEN[name]["id"], 1)


def test_a_flipped_bit_in_the_directory_of_a_model_is_one_line():
    whole = (FOLDER / "paper.dictionary").read_bytes()
    refusals = []
    for offset, bit in itertools.product(range(whole.index(b"PK\1\2"), len(whole)), (1, 0x80)):
        try:
            Dictionary.from_bytes(whole[:offset] + bytes([whole[offset] ^ bit]) + whole[offset + 1 :])
        except BirdsegError as error:
            refusals.append(str(error))
    assert refusals
    assert all(refusal.isprintable() for refusal in refusals)
