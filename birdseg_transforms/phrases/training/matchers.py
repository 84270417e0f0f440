"""Fitting a class's matcher to its examples: the time resolution, the templates and the frequency band."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from birdseg_transforms.audio.sound import Floats
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import RSEC
from birdseg_transforms.phrases.features import Context
from birdseg_transforms.phrases.matcher import BAND_TAIL, Matcher, boundary_errors, outer_frames
from birdseg_transforms.phrases.spectra import View
from birdseg_transforms.phrases.template import Template
from birdseg_transforms.phrases.texture import TEXTURE_ZONES
from birdseg_transforms.phrases.training.dataset import Annotation, Dataset
from birdseg_transforms.phrases.training.fusion import Patch, fuse
from birdseg_transforms.phrases.training.negatives import steady_noise
from birdseg_transforms.phrases.training.recipe import Recipe

_USUAL_MAX_ROWS = 20
_MAX_HOP_S = 0.04
_SEEDS = 24
_MAX_TEMPLATES, _EXAMPLES_PER_TEMPLATE = 8, 8
_CLEARLY_BETTER = 0.05
_WORTHWHILE_GAIN = 0.006
# The mean similarity of a class's examples to their common template.
_VARIABLE_TO_STEREOTYPED = (0.7, 0.9)
_CONTEXT_BANDS = 8
# For a variable and a stereotyped class. Only the second can be verified when it is nearly lost in noise.
_NOISE_MATCHES_PER_S = (0.4, 4.0)


def fit_matcher(name: str, dataset: Dataset, recipe: Recipe) -> Matcher:
    annotations, grid = dataset.examples(name), dataset.grid
    if not annotations:
        raise BirdsegError(f"the examples of {name!r} lie outside their recordings")
    length_s = float(np.median([annotation.end_s - annotation.start_s for annotation in annotations]))
    view = View(grid, 1)
    while recipe.contrast and length_s > _USUAL_MAX_ROWS * view.hop_s and view.hop_s < _MAX_HOP_S:
        view = View(grid, 2 * view.pool)
    examples = [_patch_of(annotation, dataset, view) for annotation in annotations]
    whole, strip = fuse(examples, contrast=recipe.contrast), _Strip(examples)
    if not any(example.levels.any() for example in examples):
        raise BirdsegError(f"the examples of {name!r} hold no sound: check their times and frequencies")
    variants = [(whole, len(examples))]
    if recipe.variants:
        variants = _variants(whole, strip)

    energy = np.cumsum(np.sum([n * t.weights @ (t.reference * t.region) ** 2 for t, n in variants], axis=0))
    low, last = energy.searchsorted(energy[-1] * np.array([BAND_TAIL, 1 - BAND_TAIL])).tolist()
    stereotypy = float(np.interp(strip.fits(whole).mean(), _VARIABLE_TO_STEREOTYPED, (0, 1)))
    noise_matches_per_s = float(np.interp(stereotypy, (0, 1), _NOISE_MATCHES_PER_S))
    templates = tuple(
        _gated(template, view, noise_matches_per_s) if recipe.contrast else template for template, _ in variants
    )
    context = None
    if recipe.context:
        # Bands above the examples' Nyquist frequency would be empty in training and full in use.
        bands = max(0, low - _CONTEXT_BANDS), max(last + 1, min(dataset.heard_bands, last + 1 + _CONTEXT_BANDS))
        first_zone, end_zone = (
            np.linspace(0, grid.bands, TEXTURE_ZONES).searchsorted([bands[0] - 3, bands[1] + 3]).tolist()
        )
        context = Context(
            cells=int(np.clip(round(length_s / view.hop_s / 2), 4, 32)),
            bands=bands,
            zones=(first_zone, end_zone if recipe.texture else first_zone),
            stereotypy=stereotypy,
        )
    return Matcher(view, templates, context, float(grid.edges_hz[low]), float(grid.edges_hz[last + 1]))


class _Strip:
    """Examples side by side, so that one sweep tries a template on all of them."""

    def __init__(self, examples: Sequence[Patch]) -> None:
        self.examples = examples
        self._levels = np.concatenate([example.levels for example in examples], axis=1)
        offsets = np.cumsum([0, *(example.levels.shape[1] for example in examples[:-1])])[:, np.newaxis]
        self._bounds = offsets + np.array([(example.start, example.end) for example in examples])

    def fits(self, template: Template) -> Floats:
        """For each example, the similarity of the best match that has about its boundaries, or 0."""
        spans, similarities = replace(template, gate=0.0, separation=0.0).match(self._levels)
        errors = boundary_errors(outer_frames(spans), self._bounds[:, :1], self._bounds[:, 1:])
        best: Floats = ((errors < RSEC) * similarities).max(axis=1, initial=0)
        return best


def _patch_of(annotation: Annotation, dataset: Dataset, view: View) -> Patch:
    """An example with half its length of context on both sides. If its label has a band, other bands are silenced."""
    start, end = annotation.start_s / view.hop_s, annotation.end_s / view.hop_s
    slack = (end - start) / 2 + 3
    first = max(0, int(start - slack))
    levels = dataset.spectra.levels(view.pool)[:, first : int(end + slack)].copy()
    if annotation.origin:
        edges_hz, label = view.grid.edges_hz, annotation.origin.label
        levels[(edges_hz[1:] < (label.low_hz or 0)) | (edges_hz[:-1] > (label.high_hz or np.inf))] = 0
    return Patch(levels, start - first, end - first)


def _variants(whole: Template, strip: _Strip) -> list[tuple[Template, int]]:
    """Templates with the number of examples that each stands for.

    One more is added, around the best seed, for as long as it fits some examples clearly better than those so far.
    """
    examples = strip.examples
    seeds = examples[:: 1 + (len(examples) - 1) // _SEEDS]
    seed_fits = np.array([strip.fits(fuse([seed], contrast=True)) for seed in seeds])
    chosen: list[tuple[Patch | None, Floats]] = [(None, strip.fits(whole))]
    while len(chosen) < min(_MAX_TEMPLATES, 2 + len(examples) // _EXAMPLES_PER_TEMPLATE, len(examples)):
        gains = np.maximum(0, seed_fits - np.max([fit for _, fit in chosen], axis=0) - _CLEARLY_BETTER).mean(axis=1)
        if gains.max() < _WORTHWHILE_GAIN:
            break
        chosen.append((seeds[int(gains.argmax())], seed_fits[gains.argmax()]))
    if len(chosen) == 1:
        return [(whole, len(examples))]
    owners = np.argmax([fit for _, fit in chosen], axis=0)
    groups = [([examples[i] for i in np.flatnonzero(owners == k).tolist()], seed) for k, (seed, _) in enumerate(chosen)]
    groups.sort(key=lambda group: -len(group[0]))
    return [(fuse(group, contrast=True, seed=seed), len(group)) for group, seed in groups if group]


def _gated(template: Template, view: View, matches_per_s: float) -> Template:
    """Raise the gate until steady noise seldom passes: verifying noise would take most of the time."""
    levels = steady_noise(view.grid).levels(view.pool)
    similarities = np.sort(template.match(levels)[1])
    allowed = round(matches_per_s * levels.shape[1] * view.hop_s)
    return replace(template, gate=float(similarities[-allowed])) if len(similarities) > allowed else template
