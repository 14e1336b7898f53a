import logging
from functools import cache

import pytest
import torch
from click.testing import CliRunner

from tests.baselines import tiny
from tvtropes_baselines import baseline
from tvtropes_baselines.evaluation import metrics
from tvtropes_baselines.training import calibration
from tvtropes_books.cli import main

torch.set_num_threads(1)  # multithreading slows down models this small
logging.getLogger("tvtropes_baselines").setLevel(logging.INFO)  # so that `caplog` records progress messages


@pytest.fixture(autouse=True)
def _stub_reports(request, monkeypatch):
    """Skip the plots and most bootstrap resamples, which take longer than training a tiny model."""
    if "full_reports" not in request.fixturenames:
        monkeypatch.setattr(calibration, "save_curves", lambda *_: None)
        monkeypatch.setattr(metrics, "RESAMPLE_COUNT", 20)


@pytest.fixture
def full_reports():
    """Request this fixture to get real plots and the full bootstrap."""


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A cached factory: `encoder("electra")` returns the directory of a tiny ELECTRA."""
    return cache(
        lambda *args, **options: tiny.make_encoder(tmp_path_factory.mktemp("encoder"), *args, **options)
    )


@pytest.fixture(scope="session")
def entries(tmp_path_factory):
    return tiny.write_entries(tmp_path_factory.mktemp("entries"))


@pytest.fixture(scope="session")
def movies(tmp_path_factory):
    return tiny.write_movies(tmp_path_factory.mktemp("movies"))


@pytest.fixture(scope="session")
def tagger_run(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("runs") / "tagger"
    entries = tiny.write_entries(directory.parent / "data", train_count=3000)
    # One long epoch: early stopping on sentence ROC AUC would keep an epoch whose word head is undertrained.
    changes = tiny.FAST_SETTINGS | {"epochs": 1, "batch_size": 8, "freeze": -1, "head_learning_rate": 2e-2}
    baseline.train_baseline("tagger", entries, directory, model=encoder("roberta"), **changes)
    return directory


@pytest.fixture(scope="session")
def linear_run(tmp_path_factory, entries):
    """A linear run trained on `entries`. It is shared, so copy it before modifying it."""
    baseline.train_baseline("linear", entries, directory := tmp_path_factory.mktemp("runs") / "linear")
    return directory


@pytest.fixture
def cli():
    """A function that runs `tvtropes-books` in process with its arguments, and returns click's result."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
