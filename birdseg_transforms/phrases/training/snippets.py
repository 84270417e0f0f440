"""Cutting snippets from the examples of a long phrase."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.phrases.matcher import Matcher
from birdseg_transforms.phrases.snippets import Snippets, strokes_of
from birdseg_transforms.phrases.spectra import View
from birdseg_transforms.phrases.training.assessment import neutral_level
from birdseg_transforms.phrases.training.candidates import LabelledCandidates
from birdseg_transforms.phrases.training.dataset import Dataset
from birdseg_transforms.phrases.verifier import Margins
from birdseg_transforms.sampling import evenly_spaced

_SNIPPET_S, _HOP_S = 0.5, 0.02
_MAX_EXAMPLES, _MAX_SNIPPETS = 4, 4
# The snippets' weight grows with the phrase's length. The shortest phrases have too little fine structure to use.
_LENGTHS_S, _WEIGHTS = (0.8, 2.0), (0.0, 10.0)
_NEUTRAL, _LEAST = 0.45, 0.3
_BAND_SLACK = 2
_OWN_STROKE, _AROUND_STROKE = 0.25, (3, 5)
_ITSELF = 0.9


def cut_snippets(name: str, matcher: Matcher, dataset: Dataset, length_s: float) -> Snippets | None:
    """Cut the most distinct half-seconds from a few examples. None if the phrase is too short to have any."""
    annotations = evenly_spaced(
        [one for one in dataset.examples(name) if one.end_s - one.start_s > _LENGTHS_S[0]], _MAX_EXAMPLES
    )
    if length_s <= _LENGTHS_S[0]:
        return None
    view = View(dataset.grid, round(_HOP_S / dataset.grid.hop_s))
    low, high = dataset.grid.edges_hz.searchsorted(matcher.band_hz).tolist()
    bands = max(0, low - _BAND_SLACK), min(dataset.grid.bands, high + _BAND_SLACK)
    count, frames = min(_MAX_SNIPPETS, int(length_s / _SNIPPET_S)), round(_SNIPPET_S / view.hop_s)
    wholes = (
        strokes_of(dataset.spectra, view, bands, annotation.start_s, annotation.end_s) for annotation in annotations
    )
    strokes = np.array([_strongest(whole, count, frames) for whole in wholes])
    snippets = Snippets(
        view.pool, bands[0], strokes, float(np.interp(length_s, _LENGTHS_S, _WEIGHTS)), _NEUTRAL, _LEAST
    )
    rejected = dataset.examples(name, wrong=True)
    fits = [snippets.correlations(dataset.spectra, dataset.grid, one.start_s, one.end_s).max() for one in rejected]
    return replace(snippets, neutral=neutral_level(_NEUTRAL, np.array(fits)))


def held_out_snippet_margins(
    snippets: Snippets, labelled: LabelledCandidates, dataset: Dataset, so_far: Margins
) -> Margins:
    """The snippets' margin for each real candidate. An example is not compared with the snippets cut from itself."""
    margins = snippets.margins(dataset.spectra, dataset.grid, labelled.times_s, so_far)
    for i in np.flatnonzero(labelled.examples[: len(margins)] >= 0) if len(snippets.strokes) > 1 else ():
        correlations = snippets.correlations(dataset.spectra, dataset.grid, *labelled.times_s[i])
        if correlations.max() > _ITSELF:
            others = replace(snippets, strokes=np.delete(snippets.strokes, correlations.argmax(), axis=0))
            margins[i] = others.margins(dataset.spectra, dataset.grid, labelled.times_s[i : i + 1], so_far[i : i + 1])[
                0
            ]
    return margins


def _strongest(strokes: Floats, count: int, frames: int) -> list[Floats]:
    energies, chosen = np.convolve(np.vecdot(strokes, strokes), np.ones(frames), "valid"), []
    for _ in range(count):
        first = int(energies.argmax())
        energies[max(0, first - 2 * frames // 3) : first + 2 * frames // 3] = -1
        snippet = strokes[first : first + frames]
        chosen.append(snippet * binary_dilation(snippet > _OWN_STROKE * snippet.max(), np.ones(_AROUND_STROKE)))
    return [snippet / (np.linalg.norm(snippet) + np.float32(1e-9)) for snippet in chosen]
