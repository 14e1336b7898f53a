"""Domain-adaptive pretraining with masked language modelling, as the paper proposes in section 5.5."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tvtropes_baselines import runs
from tvtropes_baselines.data import decontamination, sampling
from tvtropes_baselines.data.corpus import Corpus, open_corpus
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.distributed import is_main_process
from tvtropes_baselines.modeling.encoders import save_encoder
from tvtropes_baselines.recipes import PRETRAINING_SETTINGS, override_settings
from tvtropes_baselines.runs import lifecycle
from tvtropes_baselines.training import inputs, trainer
from tvtropes_baselines.training.objectives.examples import ChunkDataset
from tvtropes_baselines.training.objectives.masked_lm import MaskedLanguageModel
from tvtropes_books import UserError
from tvtropes_books.dataset.splits import UNLABELLED

VALIDATION_SENTENCES = 2000


def pretrain_encoder(
    data: str | Path | Corpus = "data",
    out: str | Path = "runs/pretrained",
    *,
    exclude: Sequence[str | Path | Corpus] = (),
    overwrite: bool = False,
    **changes: Any,
) -> dict[str, Any] | None:
    """Continue an encoder's masked language modelling on a corpus, and save it as a run.

    Args:
        data: The corpus. Its train and unlabelled splits are used, without its validation and test data.
        out: The run directory.
        exclude: Other corpora whose validation and test data is removed from the training text.
        overwrite: Whether to replace a run in `out`.
        **changes: Fields of `ModelSettings` that override `PRETRAINING_SETTINGS`.

    Returns:
        The contents of `metrics.json`, with the validation perplexity before and after training. Under
        torchrun, every process but the first returns None.

    Raises:
        UserError: The corpus or a setting is invalid, or `out` contains another run or an input.
    """
    corpus, out, excluded = open_corpus(data), Path(out), list(map(open_corpus, exclude))
    settings = override_settings(PRETRAINING_SETTINGS, "pretrain", changes)
    inputs.check_run_directory(out, settings, [corpus, *excluded])
    parent_runs = inputs.find_parent_runs(settings)
    record = {**asdict(settings), **inputs.describe_sources(settings, corpus, excluded)}
    with lifecycle.stage_run_directory(out, overwrite) as stage:
        train, validation = _load_text(corpus, excluded, parent_runs, settings.limit)
        objective = MaskedLanguageModel(settings).to(trainer.get_training_device())
        examples = ChunkDataset(train, settings.context)
        compute_loss = partial(objective.compute_validation_loss, ChunkDataset(validation, settings.context))
        task = trainer.Task(
            model=objective,
            examples=examples,
            lengths=examples.count_tokens(objective.window_tokenizer),
            collate=objective.collate,
            validate=lambda: -compute_loss(),
        )
        directory, initial_loss = stage(record), compute_loss()
        progress = trainer.train(task, settings, directory)
        if not is_main_process():
            return None
        save_encoder(objective.model, objective.tokenizer, directory / runs.ENCODER_DIRECTORY)
        fingerprints = decontamination.compute_fingerprints(train)
        decontamination.write_seen_fingerprints(directory, fingerprints, parent_runs)
        metrics = {
            "perplexity": round(math.exp(-max(progress.scores)), 3),
            "perplexity_before": round(math.exp(initial_loss), 3),
            "training": {"documents": len(train), "sentences": len(fingerprints), "steps": progress.step},
            "settings": runs.strip_absolute_paths(record),
        }
        runs.write_json(directory / runs.METRICS_FILE, metrics)
    return metrics


def _load_text(
    corpus: Corpus, excluded: list[Corpus], parent_runs: list[Path], limit: int | None
) -> tuple[DocumentStore, DocumentStore]:
    """Return the decontaminated training and validation text, of at most `limit` documents each."""
    splits = map(corpus.load_split, ["train", UNLABELLED] if UNLABELLED in corpus.files else ["train"])
    train = decontamination.drop_held_out(DocumentStore(chain.from_iterable(splits)), corpus, *excluded)
    train = sampling.sample_documents(train, limit)
    validation = sampling.sample_documents(corpus.load_split("validation"), limit)
    if not train or not validation:
        raise UserError(f"{corpus.path}: no text remains after removing the validation and test data.")
    mask = decontamination.compute_unseen_mask(validation, corpus.describe_split("validation"), parent_runs)
    # A new store has no `by_review` flag, so long reviews are chunked like the training text.
    validation = DocumentStore(decontamination.filter_sentences(validation, mask))
    return train, sampling.sample_sentences(validation, VALIDATION_SENTENCES)
