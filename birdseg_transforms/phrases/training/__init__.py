"""Learning a template bank from labelled recordings. `train.py` runs the steps. Detection imports nothing from here."""

from birdseg_transforms.phrases.training.train import ClassReport, Training, train_templates

__all__ = ["ClassReport", "Training", "train_templates"]
