"""A regression task with one parameter, which trains in milliseconds: 50 examples, 3 epochs, 9 steps."""

from dataclasses import replace

import numpy as np
import torch

from tvtropes_baselines.training import trainer
from tvtropes_baselines.training.settings import TrainingSettings

SETTINGS = TrainingSettings(epochs=3, learning_rate=0.1, batch_size=20, mixed_precision=False)


class SlopeModel(torch.nn.Module):
    """Fit y = 3x by mean squared error, starting from a slope of 0."""

    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(1))

    def forward(self, x):
        return ((self.slope * x - 3 * x) ** 2).mean()


def make_linear_task(**changes):
    """Return a new task, with the fields in `changes` replaced."""
    examples = np.linspace(0, 0.5, 50).tolist()
    task = trainer.Task(
        model=SlopeModel(), examples=examples, lengths=[1] * 50, collate=lambda x: {"x": torch.tensor(x)}
    )
    return replace(task, **changes)
