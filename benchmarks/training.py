"""Training speed against the stock transformers Trainer, on the same model, data, batch size and precision.

    python benchmarks/training.py MOVIES_DIRECTORY

Each trainer fine-tunes MiniLM for one epoch, with every weight trainable, and is then scored on the
validation set. The stock Trainer uses the same precision. Tokenizing is timed; loading and scoring
are not. Run it with and without --float32.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.metrics import roc_auc_score
from transformers import Trainer  # here, so that importing it is not timed

from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.encoders import load_encoder, load_tokenizer
from tvtropes_baselines.modeling.storage import create_network
from tvtropes_baselines.recipes import MINILM, ModelSettings
from tvtropes_baselines.training import trainer
from tvtropes_baselines.training.objectives import spoilers


@contextmanager
def measure_time() -> Iterator[dict[str, float]]:
    """Yield a dictionary that receives the block's wall-clock `seconds` and `cpu_seconds` on exit."""
    times: dict[str, float] = {}
    wall, cpu = time.perf_counter(), time.process_time()
    yield times
    times.update(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)


def run_project_trainer(
    settings: ModelSettings, train: DocumentStore, validation: DocumentStore
) -> tuple[dict[str, float], Any]:
    """Train with this project's loop, and return the times and the validation logits."""
    network, _ = create_network(settings, False)
    with measure_time() as times:
        spoilers.initialize_heads(network, train.labels)
        trainer.train(spoilers.create_spoiler_task(network, train, validation), settings)
    with devices.autocast(devices.get_best_device(), settings.mixed_precision):
        return times, network.compute_logits(list(validation)).sentences


def run_stock_trainer(
    settings: ModelSettings,
    train: DocumentStore,
    validation: DocumentStore,
    padding: str | bool = False,
    sampling_strategy: str = "random",
) -> tuple[dict[str, float], Any]:
    """Train with the transformers Trainer, and return the times and the validation logits."""
    transformers.set_seed(settings.seed)
    model = load_encoder(settings.model, transformers.AutoModelForSequenceClassification)
    tokenizer, device = load_tokenizer(settings.model), devices.get_best_device()
    dtype = devices.get_fast_dtype(device, settings.mixed_precision)

    def tokenize_documents(documents: DocumentStore, padding: str | bool) -> list[dict[str, Any]]:
        texts = [document.sentences[0] for document in documents]
        encoded = tokenizer(texts, padding=padding, truncation=True, max_length=settings.max_length)
        return [
            {**{name: column[row] for name, column in encoded.items()}, "label": int(label)}
            for row, label in enumerate(documents.labels)
        ]

    with tempfile.TemporaryDirectory() as directory, redirect_stdout(sys.stderr):
        arguments = transformers.TrainingArguments(
            directory,
            num_train_epochs=settings.epochs,
            per_device_train_batch_size=settings.batch_size,
            learning_rate=settings.learning_rate,
            warmup_steps=settings.warmup,
            weight_decay=settings.weight_decay,
            adam_epsilon=1e-6,
            bf16=dtype == torch.bfloat16,
            fp16=dtype == torch.float16,
            train_sampling_strategy=sampling_strategy,
            use_cpu=device.type == "cpu",
            save_strategy="no",
            disable_tqdm=True,
            seed=settings.seed,
        )
        with measure_time() as times:
            stock_trainer = Trainer(
                model, arguments, train_dataset=tokenize_documents(train, padding), processing_class=tokenizer
            )
            stock_trainer.train()
        arguments.train_sampling_strategy = "random"  # grouping by length would reorder the predictions
        logits = stock_trainer.predict(tokenize_documents(validation, False)).predictions
    return times, logits[:, 1] - logits[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("movies", help="the directory of TV Tropes Movies")
    parser.add_argument("--model", default=MINILM)
    parser.add_argument("--limit", type=int, help="train on a sample of this many sentences")
    parser.add_argument("--float32", action="store_true", help="disable mixed precision for all trainers")
    parser.add_argument(
        "--skip-fixed", action="store_true", help="skip the slowest trainer, with fixed padding"
    )
    parser.add_argument("--grouped-only", action="store_true", help="time only the fastest stock Trainer")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    corpus = open_corpus(options.movies)
    train = sampling.sample_documents(corpus.load_split("train"), options.limit)
    validation = corpus.load_split("validation")
    settings = ModelSettings(
        kind="ssc",
        model=options.model,
        epochs=1,
        learning_rate=1e-4,
        loss="bce",
        head="pooled",  # as the stock classifier has it
        mixed_precision=not options.float32,
        seed=options.seed,
    )
    run_stock = partial(run_stock_trainer, settings, train, validation)
    results = {"stock, grouped by length": run_stock(sampling_strategy="group_by_length")}
    if not options.grouped_only:
        results["stock, dynamic padding"] = run_stock()
    if not (options.grouped_only or options.skip_fixed):
        results["stock, padded to 128"] = run_stock(padding="max_length")
    results["tvtropes-books"] = run_project_trainer(settings, train, validation)

    device = devices.get_best_device()
    report = {
        "model": options.model,
        "sentences": len(train),
        "batch_size": settings.batch_size,
        "bfloat16": devices.get_fast_dtype(device, settings.mixed_precision) == torch.bfloat16,
        "device": devices.describe_device(device),
        "versions": {"torch": torch.__version__, "transformers": transformers.__version__},
        "results": {
            name: {
                **{clock: round(seconds, 1) for clock, seconds in times.items()},
                "times_ours": round(times["seconds"] / results["tvtropes-books"][0]["seconds"], 2),
                "validation_roc_auc": round(float(roc_auc_score(validation.labels, np.float64(logits))), 4),
            }
            for name, (times, logits) in results.items()
        },
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
