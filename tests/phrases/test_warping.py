"""Each fast kernel against a plain twin."""

import numpy as np
import pytest

from birdseg_transforms.audio.spectrogram import STANDARD_GRID
from birdseg_transforms.phrases.features import Context
from birdseg_transforms.phrases.spectra import Spectra, View, average_spans, running_totals
from birdseg_transforms.phrases.template import Template
from birdseg_transforms.phrases.texture import TEXTURE_CHANNELS, TEXTURE_ZONES, texture
from birdseg_transforms.phrases.training.fusion import Patch, fuse
from birdseg_transforms.phrases.verifier import Verifier, scores_of
from birdseg_transforms.phrases.warping import peaks


def plain_paths(template, levels):
    """Section 2.3 of the paper: for each last frame, the best score and each row's frames."""
    w, rows, frames = template.weights.astype(float), template.rows, levels.shape[1]

    def cosine(i, j):
        m, x = (values[template.region[i]].astype(float) for values in (template.reference[i], levels[:, j]))
        return m @ x / np.sqrt(m @ m * (x @ x + template.softness * len(x)))

    c = [[cosine(i, j) for j in range(frames)] for i in range(rows)]
    best = {(0, j): (w[0] * c[0][j], [(j, j + 1)]) for j in range(frames)}
    for i in range(1, rows):
        price = template.stiffness * w[i]
        for j in range(frames):
            here, options = (j, j + 1), []
            if i > 1 and (before := best.get((i - 1, j - 2))):
                options.append((before[0] + w[i] * (c[i][j - 1] + c[i][j]) / 2 - price, [*before[1], (j - 1, j + 1)]))
            if before := best.get((i - 1, j - 1)):
                options.append((before[0] + w[i] * c[i][j], [*before[1], here]))
            if before := (0, []) if i == 1 else best.get((i - 2, j - 1)):
                options.append((before[0] + w[i - 1] * c[i - 1][j] + w[i] * c[i][j] - price, [*before[1], here, here]))
            if options:
                best[i, j] = max(options)
    return [best.get((rows - 1, j), (-np.inf, [])) for j in range(frames)]


def plain_peaks(scores, least, separation):
    return [
        j
        for j, score in enumerate(scores)
        if score > least
        and all(score > other for other in scores[max(0, j - separation + 1) : j])
        and all(score >= other for other in scores[j : j + separation])
    ]


@pytest.mark.parametrize(
    ("rows", "frames", "softness", "stiffness"), [(3, 40, 0, 0), (7, 1_100, 0, 0), (10, 600, 0.1, 0.2)]
)
def test_matches_are_the_papers_recursion(rows, frames, softness, stiffness):
    rng = np.random.default_rng(rows)
    region = rng.random((rows, 13)) < 0.6
    region[:, 0] = True
    weights = rng.dirichlet(np.full(rows, 5)).astype(np.float32)
    template = Template(rng.random((rows, 13), np.float32), region, weights, softness, stiffness, gate=0.5)
    levels = rng.random((13, frames), np.float32)

    spans, similarities = template.match(levels)

    paths = plain_paths(template, levels)
    ends = plain_peaks([score for score, _ in paths], 0.5, rows)
    assert len(ends) > 3
    assert similarities == pytest.approx([paths[end][0] for end in ends], abs=1e-5)
    assert spans.tolist() == [[list(span) for span in paths[end][1]] for end in ends]


@pytest.mark.parametrize("separation", [1, 2, 5, 30])
def test_peaks_with_ties(separation):
    scores = np.random.default_rng(separation).integers(0, 12, 400).astype(np.float32)
    assert peaks(scores, 4.0, separation).tolist() == plain_peaks(scores, 4, separation)


def test_spans_are_averaged_with_silence_outside():
    values = np.random.default_rng(0).random((5, 20), np.float32)
    means = average_spans(running_totals(values), np.array([[3, 9], [-2, 2], [19, 21]]))
    expected = [values[:, 3:9].mean(axis=1), values[:, :2].sum(axis=1) / 4, values[:, 19] / 2]
    assert means == pytest.approx(np.array(expected), abs=1e-6)


def test_fusion_keeps_what_examples_share():
    glide = np.zeros((40, 20), np.float32)
    glide[10 + np.arange(20), np.arange(20)] = 1
    examples = []
    for intruder_band, length in ((2, 20), (35, 24), (38, 16)):
        levels = glide[:, np.arange(length) * 20 // length].copy()
        levels[intruder_band] = 0.6
        examples.append(Patch(levels, 0, length))

    template = fuse(examples, contrast=False)

    assert template.weights.sum() == pytest.approx(1)
    assert np.abs(template.reference.argmax(axis=1) - np.arange(10, 30)).max() <= 1
    assert not template.region[:, [2, 35, 38]].any()


def test_texture_is_its_definition():
    levels = 3 * np.random.default_rng(0).random((64, 30), np.float32)
    smooth = np.zeros((64, 30))
    smooth[1:, 1:] = (levels[1:, 1:] + levels[1:, :-1] + levels[:-1, 1:] + levels[:-1, :-1]) / 4
    padded = np.pad(2 * ((1 + 2 * np.maximum(0, smooth - 0.25)) ** 0.25 - 1), 3)

    def at(up, on):
        return padded[3 + up : 67 + up, 3 + on : 33 + on]

    steps = [(0, 2), (1, 2), (-1, 2), (2, 1), (-2, 1), (3, 0)]
    strokes = np.array([np.min([at(0, 0), at(up, on), at(-up, -on)], axis=0) for up, on in steps])
    channels = np.array([at(0, 0), *6 * np.maximum(0, strokes - strokes.mean(axis=0))])
    shares = np.maximum(
        0, 1 - abs((np.arange(64) + 0.5) * (TEXTURE_ZONES - 1) / 64 - np.arange(TEXTURE_ZONES)[:, np.newaxis])
    )
    expected = np.einsum("zb,cbt->zct", shares, channels).reshape(TEXTURE_ZONES * TEXTURE_CHANNELS, 30)
    assert texture(levels) == pytest.approx(expected, abs=1e-4)


def test_context_features_are_their_definition():
    spectra = Spectra(200 * np.random.default_rng(0).random((64, 900), np.float32), contrast=True)
    spans = np.array([[[row, row + 1] for row in range(200, 208)]])

    def part(totals, stretches, length, power=1.0):
        values = average_spans(totals, np.array(stretches)).ravel() ** power
        return length * values / np.sqrt(values @ values + 0.004 * (len(values) + 1))

    bands, textures = (
        spectra.totals(2, halved=True)[:, 5:15],
        spectra.texture_totals[:, TEXTURE_CHANNELS : 3 * TEXTURE_CHANNELS],
    )
    cells_and_flanks = [(start, start + 2) for start in (200, 202, 204, 206, 196, 198, 208, 210)]
    sides = [(190, 200), (208, 218), (180, 190), (218, 228), (156, 180), (228, 252)]
    expected = [
        part(bands, cells_and_flanks, 0.7),
        part(bands, [(200, 208)], 0.6),
        part(bands, sides, 0.6),
        part(textures, [(200, 209)], 1.0, power=0.5),
        part(textures, [(100, 309)], 1.4, power=0.5),
    ]
    features = Context(4, (10, 30), (1, 3), stereotypy=0).features(spectra, View(STANDARD_GRID, 2), spans)
    assert features[0, :-2] == pytest.approx(np.concatenate(expected), abs=1e-5)


def test_radial_margins():
    rng = np.random.default_rng(0)
    supports, features, weights = (rng.random(shape, np.float32) for shape in ((6, 4), (9, 4), 6))
    expected = np.exp(-1.5 * ((features[:, np.newaxis] - supports) ** 2).sum(axis=2)) @ weights - 1
    assert Verifier(supports, weights, bias=-1, gamma=1.5).margins(features) == pytest.approx(expected, abs=1e-5)


def test_only_another_sound_nearby_lends_support():
    times_s = np.array([[0, 0.1], [1, 1.1], [10, 10.1], [10.05, 10.15], [20, 20.1]])
    scores = scores_of(np.array([0, 1, 0, 1, 0.0]), times_s, bout_weight=0.4)
    assert scores[0] > scores[2] == scores[4]
