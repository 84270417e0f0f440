"""The kinds of invented sound, each with its share of a dictionary's training."""

from birdseg_transforms.synthetic import animals, backgrounds, calls
from birdseg_transforms.synthetic.improvisation import improvise

BIRDS = {
    improvise: 0.33,
    calls.harsh_calls: 0.22,
    calls.single_notes: 0.14,
    calls.trills: 0.13,
    calls.hoots: 0.1,
    calls.drumming: 0.08,
}
OTHERS = {
    animals.mammals: 0.26,
    animals.stridulation: 0.23,
    animals.frogs: 0.2,
    backgrounds.insects: 0.17,
    backgrounds.rain: 0.05,
    backgrounds.knocks: 0.05,
    backgrounds.voices: 0.04,
}
STEADY = {backgrounds.hiss: 0.45, backgrounds.wind: 0.25, backgrounds.rain: 0.3}
