"""Cutting snippets from the examples of a long phrase."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.phrases.assessment import neutral_level
from birdseg_transforms.phrases.excerpts import spread
from birdseg_transforms.phrases.lessons import Lessons
from birdseg_transforms.phrases.matcher import Matcher
from birdseg_transforms.phrases.reel import Reel
from birdseg_transforms.phrases.snippets import Snippets, strokes_of
from birdseg_transforms.phrases.spectra import View
from birdseg_transforms.phrases.verifier import Margins

_SNIPPET_S, _HOP_S = 0.5, 0.02
_MAX_EXAMPLES, _MAX_SNIPPETS = 4, 4
# A phrase of the first length has too little structure to tell anything by.
_LENGTHS_S, _WEIGHTS = (0.8, 2.0), (0.0, 10.0)
_NEUTRAL, _LEAST = 0.45, 0.3
_BAND_SLACK = 2
_OWN_STROKE, _AROUND_STROKE = 0.25, (3, 5)
_ITSELF = 0.9


def cut_snippets(name: str, matcher: Matcher, reel: Reel, length_s: float) -> Snippets | None:
    """The most distinct stretches of a few examples."""
    marks = spread([one for one in reel.examples(name) if one.end_s - one.start_s > _LENGTHS_S[0]], _MAX_EXAMPLES)
    if length_s <= _LENGTHS_S[0]:
        return None
    view = View(reel.grid, round(_HOP_S / reel.grid.hop_s))
    low, high = reel.grid.edges_hz.searchsorted(matcher.band_hz).tolist()
    bands = max(0, low - _BAND_SLACK), min(reel.grid.bands, high + _BAND_SLACK)
    count, frames = min(_MAX_SNIPPETS, int(length_s / _SNIPPET_S)), round(_SNIPPET_S / view.hop_s)
    wholes = (strokes_of(reel.spectra, view, bands, mark.start_s, mark.end_s) for mark in marks)
    strokes = np.array([_strongest(whole, count, frames) for whole in wholes])
    snippets = Snippets(
        view.pool, bands[0], strokes, float(np.interp(length_s, _LENGTHS_S, _WEIGHTS)), _NEUTRAL, _LEAST
    )
    rejected = reel.examples(name, wrong=True)
    fits = [snippets.correlations(reel.spectra, reel.grid, one.start_s, one.end_s).max() for one in rejected]
    return replace(snippets, neutral=neutral_level(_NEUTRAL, np.array(fits)))


def held_out_snippet_margins(snippets: Snippets, lessons: Lessons, reel: Reel, so_far: Margins) -> Margins:
    """For the real candidates. An example is not compared with its own snippets, which are those that fit it best."""
    margins = snippets.margins(reel.spectra, reel.grid, lessons.times_s, so_far)
    for i in np.flatnonzero(lessons.examples[: len(margins)] >= 0) if len(snippets.strokes) > 1 else ():
        correlations = snippets.correlations(reel.spectra, reel.grid, *lessons.times_s[i])
        if correlations.max() > _ITSELF:
            others = replace(snippets, strokes=np.delete(snippets.strokes, correlations.argmax(), axis=0))
            margins[i] = others.margins(reel.spectra, reel.grid, lessons.times_s[i : i + 1], so_far[i : i + 1])[0]
    return margins


def _strongest(strokes: Floats, count: int, frames: int) -> list[Floats]:
    energies, chosen = np.convolve(np.vecdot(strokes, strokes), np.ones(frames), "valid"), []
    for _ in range(count):
        first = int(energies.argmax())
        energies[max(0, first - 2 * frames // 3) : first + 2 * frames // 3] = -1
        snippet = strokes[first : first + frames]
        chosen.append(snippet * binary_dilation(snippet > _OWN_STROKE * snippet.max(), np.ones(_AROUND_STROKE)))
    return [snippet / (np.linalg.norm(snippet) + np.float32(1e-9)) for snippet in chosen]
