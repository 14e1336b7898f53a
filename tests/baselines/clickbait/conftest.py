from functools import cache

import pytest

from tests.baselines.clickbait.support import get_output, make_post, save_encoder
from tests.baselines.tiny import write_json_lines


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A cached factory: `tiny_encoder("xlnet")` returns the directory of a tiny XLNet."""
    return cache(lambda architecture: save_encoder(tmp_path_factory.mktemp(architecture), architecture))


@pytest.fixture(scope="session")
def training_file(tmp_path_factory):
    return write_json_lines(tmp_path_factory.mktemp("posts") / "train.jsonl", map(make_post, range(120)))


@pytest.fixture(scope="session")
def clickbait_run(tmp_path_factory, tiny_encoder, training_file):
    out = tmp_path_factory.mktemp("clickbait") / "run"
    settings = ["--epochs", 6, "--learning-rate", 0.005, "--batch-size", 8]
    get_output("train", "--data", training_file, "--model", tiny_encoder("bert"), "--out", out, *settings)
    return out


@pytest.fixture
def train_arguments(tmp_path, tiny_encoder, training_file):
    """The arguments of a minimal training run with `--out tmp_path/run`. Later options override them."""
    inputs = ["--data", training_file, "--model", tiny_encoder("bert")]
    return ["train", *inputs, "--out", tmp_path / "run", "--epochs", 1, "--limit", 12]
