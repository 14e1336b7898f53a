"""Compare `predict` with a tuned ONNX Runtime loop and the transformers pipeline, and measure exports.

    python -m benchmarks.predict RUN STUDENT DATA

RUN is an SSC or tagger run on BERT or MiniLM, whose weights the two baselines also use. STUDENT is a second
run. All systems score the same test sentences of DATA in interleaved repetitions, and the median is reported.
`predict` gets them both as single sentences and joined into reviews, which it must segment, and it decodes
spans. The baselines do less: they get segmented sentences, and return one score for each.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from tvtropes_baselines import runs
from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.corpus import open_corpus

SENTENCE = "In the last chapter the cook turns out to be the killer."
REVIEW_SENTENCES = 10
LOOP_NAME = "ONNX Runtime loop"
_INT8_SYSTEMS = (LOOP_NAME, "predict, lone sentences")
ScoreFunction = Callable[[list[str]], list[float]]


def measure_seconds(system: ScoreFunction, texts: list[str]) -> float:
    """Return the wall-clock time that `system` takes to score `texts`."""
    start_time = time.perf_counter()
    system(texts)
    return time.perf_counter() - start_time


def select_fastest(variants: dict[str, ScoreFunction], texts: list[str]) -> tuple[str, ScoreFunction]:
    """Time each of `variants` once on `texts`, time the best four twice more, and return the fastest."""
    names = sorted(variants, key=lambda name: measure_seconds(variants[name], texts))[:4]
    best = min(names, key=lambda name: min(measure_seconds(variants[name], texts) for _ in range(2)))
    return best, variants[best]


def load_predict_function(run: Path, sentences_per_document: int) -> ScoreFunction:
    """Return a function that joins its sentences into documents, and scores those with `run`."""
    from tvtropes_baselines.prediction import Predictor

    predictor = Predictor.load(run)

    def predict(texts: list[str]) -> list[float]:
        documents = (
            " ".join(texts[start : start + sentences_per_document])
            for start in range(0, len(texts), sentences_per_document)
        )
        results = predictor.stream(documents, words=False)
        return [max(sentence.probability for sentence in result.sentences) for result in results]

    return predict


def measure_batch_effect(system: ScoreFunction, texts: list[str], batched_scores: list[float]) -> dict:
    """Return how much `batched_scores` differ from scoring `texts` one at a time, on every fourth text."""
    pairs = list(zip(texts, batched_scores, strict=True))[::4]
    differences = [abs(float(system([text])[0]) - float(score)) for text, score in pairs]
    return {"mean": round(statistics.mean(differences), 5), "largest": round(max(differences), 5)}


def compare_throughput(
    run: Path, student: Path, texts: list[str], labels: list[bool], repetition_count: int
) -> dict:
    """Return the throughput and the ROC AUC of each system on `texts`, after tuning the baselines."""
    from sklearn.metrics import roc_auc_score

    from benchmarks import stock_predict
    from tvtropes_baselines.modeling.onnx.session import get_thread_count

    systems, tuning = {}, {}
    for name, variants, tuning_size in stock_predict.build_baselines(run, get_thread_count(), LOOP_NAME):
        tuning[name], systems[name] = select_fastest(variants, texts[:: max(1, len(texts) // tuning_size)])
    for name, directory in {"predict": run, "student": student}.items():
        systems[f"{name}, lone sentences"] = load_predict_function(directory, 1)
        systems[f"{name}, whole reviews"] = load_predict_function(directory, REVIEW_SENTENCES)
    scores = {name: system(texts) for name, system in systems.items()}  # also a warm-up
    times = [
        {name: measure_seconds(system, texts) for name, system in systems.items()}
        for _ in range(repetition_count)
    ]
    rates = {name: sorted(len(texts) / repetition[name] for repetition in times) for name in systems}
    medians = {name: statistics.median(values) for name, values in rates.items()}
    return {
        name: {
            "sentences_per_second": round(medians[name]),
            "range": [round(rates[name][0]), round(rates[name][-1])],
            "times": {other: round(medians[name] / medians[other], 2) for other in tuning if other != name},
            "roc_auc": round(roc_auc_score(labels, scores[name]), 4) if "reviews" not in name else None,
            "tuning": tuning.get(name),
            "batch_effect": measure_batch_effect(systems[name], texts, scores[name])
            if name in _INT8_SYSTEMS
            else None,
        }
        for name in systems
    }


def time_command(*arguments: object) -> dict:
    """Run `tvtropes-books` with `arguments` in a new process, and return its time and peak memory."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "tvtropes_books", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return {"seconds": round(time.perf_counter() - start_time, 2), "peak_megabytes": round(megabytes)}


def measure_export(run: Path, documents, sizes: list[int]) -> dict:
    """Export `run`, and time `predict`, including start-up, on one sentence and on inputs of `sizes`."""
    with tempfile.TemporaryDirectory() as directory:
        export, path = Path(directory, "export"), Path(directory, "input.txt")
        time_command("export", run, "--out", export)
        graph = runs.read_json(export / runs.ONNX_DIRECTORY / "graph.json")
        results = {name: graph[name] for name in ("number_type", "trial")}
        results["megabytes"] = round(sum(file.stat().st_size for file in export.rglob("*")) / 1e6, 1)
        path.write_text(SENTENCE)
        timings = sorted(
            (time_command("predict", export, path) for _ in range(5)), key=lambda r: r["seconds"]
        )
        results["one sentence"] = timings[2]
        for size in sizes:
            sentences = (text for _ in itertools.count() for d in documents for text in d.sentences)
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f"{text}\n" for text in itertools.islice(sentences, size))
            result = time_command("predict", export, path)
            results[f"{size} sentences"] = result | {"sentences_per_second": round(size / result["seconds"])}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("run", "student", "data"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sentences", type=int, default=1500, help="about this many test sentences")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--large", type=int, default=100_000, help="sentences in the student's largest input")
    options = parser.parse_args()

    corpus, sizes = open_corpus(options.data), [options.large // 10, options.large]
    # Measure exports before importing torch, because a child process inherits its parent's peak memory.
    exports = {
        "run": measure_export(options.run, corpus.load_split("test"), sizes[:1]),
        "student": measure_export(options.student, corpus.load_split("test"), sizes),
    }
    test = sampling.sample_sentences(corpus.load_split("test"), options.sentences)
    texts = [sentence for document in test for sentence in document.sentences]
    comparison = compare_throughput(options.run, options.student, texts, test.labels, options.turns)

    from tvtropes_baselines.modeling.onnx.session import get_thread_count

    report = {
        "layers": {
            name: runs.read_json(run / runs.ENCODER_DIRECTORY / "config.json")["num_hidden_layers"]
            for name, run in {"run": options.run, "student": options.student}.items()
        },
        "model": runs.strip_absolute_paths(runs.read_settings(options.run))["model"],
        "threads": get_thread_count(),
        "versions": {name: version(name) for name in ("onnxruntime", "torch", "transformers")},
        "sentences": len(texts),
        "side_by_side": comparison,
        "exports": exports,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
