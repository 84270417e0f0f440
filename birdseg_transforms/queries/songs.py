"""Songs: runs of notes that follow one another closely, in one band."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.compiled import kernel
from birdseg_transforms.notes.embedding import Shares, reweighed, unit
from birdseg_transforms.queries.notes import Indices, Notes, NoteSpans, order_weights

NO_SONG = -1
_MAX_GAP_S = 0.25
# From the top of one note to the bottom of the next.
_MAX_LEAP = 1.5
_MIN_NOTES, _MAX_LENGTH_S = 2, 8.0
# A note this much fainter than its run's loudest is an echo, or another bird.
_FAINT_DB = 20
# In a sum of many notes, the other parts say little more than the species.
_SHARES = Shares(kind=0.3, shape=0.1, length=0, pattern=0.6)
_ORDER_WEIGHT = 0.6


class Songs(NamedTuple):
    """`of_notes` gives each note the number of its song. The scores of `extents` are zero."""

    of_notes: Indices
    extents: NoteSpans
    lengths_s: NDArray[np.float64]
    vectors: Floats


def find_songs(notes: Notes, vectors: Floats) -> Songs:
    """`vectors` are those of the notes."""
    runs = _runs(notes, np.arange(notes.size))
    loudest_db = _per_run(np.maximum, notes.snr_db, runs, 0, notes.size)
    own = np.flatnonzero(notes.snr_db > loudest_db[runs] - _FAINT_DB)
    first = _per_run(np.minimum, own, runs[own], notes.size - 1, notes.size)
    end_s, high_hz = (
        _per_run(np.maximum, values[own], runs[own], 0, notes.size) for values in (notes.end_s, notes.high_hz)
    )
    low_hz = _per_run(np.minimum, notes.low_hz[own], runs[own], np.inf, notes.size)
    lengths_s = end_s - notes.start_s[first]
    is_song = (np.bincount(runs[own], minlength=notes.size) >= _MIN_NOTES) & (lengths_s <= _MAX_LENGTH_S)
    of_notes = np.where(is_song, is_song.cumsum() - 1, NO_SONG)[runs]
    own = own[of_notes[own] != NO_SONG]
    extents, lengths_s = (
        NoteSpans(first, end_s, low_hz, high_hz, np.zeros(notes.size)).take(is_song),
        lengths_s[is_song],
    )
    songs, weights = of_notes[own], notes.weights()[own]
    positions = (notes.centres_s[own] - notes.start_s[extents.first[songs]]) / lengths_s[songs]
    total, *orders = (
        sparse.csr_array((row, (songs, own)), shape=(len(lengths_s), notes.size)) @ vectors
        for row in (weights, *order_weights(positions, weights, songs))
    )
    scale = _ORDER_WEIGHT / np.linalg.norm(total, axis=1, keepdims=True).clip(1e-9)
    return Songs(
        of_notes, extents, lengths_s, unit(np.hstack([reweighed(total, _SHARES), *(scale * one for one in orders)]))
    )


def _per_run(pick: np.ufunc, values: np.ndarray, runs: Indices, initial: float, count: int) -> np.ndarray:
    picked = np.full(count, initial, values.dtype)
    pick.at(picked, runs, values)
    return picked


@kernel
def _runs(notes: Notes, runs: Indices) -> Indices:
    """Each note joins the run of the latest earlier note that is near in time and pitch."""
    for note in range(len(runs)):
        for earlier in range(note - 1, -1, -1):
            start_s = notes.start_s[note]
            if (
                notes.recordings[earlier] != notes.recordings[note]
                or notes.start_s[earlier] < start_s - _MAX_LENGTH_S / 4
            ):
                break
            leap = max(notes.low_hz[note], notes.low_hz[earlier]) / min(notes.high_hz[note], notes.high_hz[earlier])
            if notes.end_s[earlier] >= start_s - _MAX_GAP_S and leap <= _MAX_LEAP:
                runs[note] = runs[earlier]
                break
    return runs
