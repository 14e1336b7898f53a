import numpy as np
import pytest
import torch

from tvtropes_baselines.modeling.batching import make_shuffled_batches, make_sorted_batches, run_batches
from tvtropes_books import UserError

LENGTHS = np.random.default_rng(0).gamma(3, 9, 6000).astype(int) + 2


def test_batches_have_under_6_percent_padding():
    for batches in (
        make_shuffled_batches(LENGTHS, 32, np.random.default_rng(0)),
        list(make_sorted_batches(LENGTHS)),
    ):
        assert sorted(np.concatenate(batches)) == list(range(6000))
        assert sum(LENGTHS[batch].max() * len(batch) for batch in batches) < 1.06 * LENGTHS.sum()


def test_only_single_example_batches_exceed_max_tokens():
    lengths = np.array([*LENGTHS, 5000, *[0] * 300])
    batches = list(make_sorted_batches(lengths, 1000))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert [lengths[b].tolist() for b in batches if lengths[b].max() * len(b) > 1000] == [[5000]]
    assert max(map(len, make_sorted_batches(lengths, 1000, max_examples=70))) <= 70


def make_batch_function(max_size):
    """Return a function that doubles its indices, and runs out of memory on more than `max_size`."""

    def run_batch(indices):
        if len(indices) > max_size:
            raise torch.OutOfMemoryError
        return indices * 2

    return run_batch


def test_out_of_memory_batch_is_retried_in_halves():
    batches = run_batches([5] * 50, torch.device("cpu"), make_batch_function(7))
    indices, outputs = map(np.concatenate, zip(*batches, strict=True))
    assert sorted(indices) == list(range(50))
    assert (outputs == 2 * indices).all()
    with pytest.raises(UserError, match="even with a batch size of 1"):
        list(run_batches([5] * 50, torch.device("cpu"), make_batch_function(0)))
