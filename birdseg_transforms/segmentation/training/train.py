"""From labelled recordings to a dictionary, by either method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec

from birdseg_transforms.audio.labelled import LabelledRecording
from birdseg_transforms.blas import one_blas_thread
from birdseg_transforms.errors import BirdsegError
from birdseg_transforms.method import Method
from birdseg_transforms.segmentation.dictionary import Dictionary, builtin_scorer
from birdseg_transforms.segmentation.training.adapt import learn_adaptation
from birdseg_transforms.segmentation.training.clips import NO_BIRD_MARKED, bird_clips, unlabelled_clips
from birdseg_transforms.segmentation.training.paper import train_paper


def train_dictionary(
    recordings: Sequence[LabelledRecording],
    background: Sequence[LabelledRecording] = (),
    *,
    method: Method = Method.ADAPTIVE,
    complete_labels: bool = False,
    from_scratch: bool = False,
    progress: Callable[[float], None] = lambda share_done: None,
) -> Dictionary:
    """Learn from the labels and verdicts of `recordings`, and from `background`, which holds no bird.

    An adaptive dictionary corrects the built-in one, unless `from_scratch`. Unlabelled sounds in `recordings`
    count as background only with `complete_labels`. The paper's method learns from the labelled birds alone.
    """
    with one_blas_thread():
        if method == Method.ADAPTIVE and not from_scratch:
            adaptation = learn_adaptation(builtin_scorer(), recordings, background, complete_labels, progress)
            return Dictionary.of(replace(builtin_scorer(), adaptation=adaptation))
        if method == Method.ADAPTIVE and not all(map(find_spec, ("torch", "onnx"))):
            raise BirdsegError(
                "--from-scratch needs PyTorch: install birdseg with its extra, as in pip install '.[train]'"
            )
        if not (birds := bird_clips(recordings, complete_labels=complete_labels)):
            raise BirdsegError(NO_BIRD_MARKED)
        if method == Method.PAPER:
            return Dictionary.of(train_paper(birds))

        from birdseg_transforms.segmentation.training.from_scratch import Schedule, train_from_scratch

        others = unlabelled_clips(background) + (unlabelled_clips(recordings) if complete_labels else [])
        return Dictionary.of(train_from_scratch(birds, others, Schedule(), progress))
