"""Fit, validate and time the retrieval of evidence for `--known`.

python -m benchmarks.known fit RUN DATA        fit the evidence weights on DATA's validation works
python -m benchmarks.known shuffle DATA OUT    write a control, on which `evaluate --known OUT` gains nothing
python -m benchmarks.known speed RUN DATA      time `predict` with and without --known
"""

import argparse
import json
import os
import random
import statistics
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np

import tvtropes_books
from benchmarks.predict import REVIEW_SENTENCES, SENTENCE, time_command
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.document import compute_overlap_mask, find_words
from tvtropes_baselines.modeling.scorer import score_documents
from tvtropes_baselines.prediction import Predictor
from tvtropes_books import Span
from tvtropes_books.dataset.rows import to_row


def fit_weights(run: Path, data: Path) -> dict:
    """Fit the retriever's `SENTENCE_WEIGHT` and `WORD_WEIGHTS` for the tagger `run` on `data`."""
    predictor = Predictor.load(run).attach_retriever(data, evaluating=True)
    documents = open_corpus(data).load_split("validation")
    calibration, sentences, words = predictor.calibration, [], []
    for document, logits in score_documents(predictor.scorer, documents.iterate("Scoring validation")):
        for index, evidence in enumerate(predictor.apply_retrieved_evidence(document, logits)[1].evidence):
            log_odds = calibration.sentences.to_log_odds(logits.sentences[index])
            sentences.append((document.work, document.labels[index], log_odds, evidence.sentence))
            labels = compute_overlap_mask(find_words(document.sentences[index]), document.spans[index])
            word_log_odds = calibration.words.to_log_odds(logits.words[index])
            rows = zip(labels, word_log_odds, evidence.words, strict=True)
            words += [(document.work, label, odds, evidence.sentence, score) for label, odds, score in rows]
    return {
        "sentence_weight": _fit_relative_weights(sentences)[0],
        "word_weights": _fit_relative_weights(words),
    }


def _fit_relative_weights(rows: list[tuple]) -> list[float]:
    """Fit a logistic regression, and return the evidence coefficients relative to that of the log odds.

    Each of `rows` has a work, a label, the model's log odds and the evidence values. The work's spoiler rate
    is added as a covariate, so that no evidence coefficient acts as a proxy for it.
    """
    from sklearn.linear_model import LogisticRegression

    names, labels, *inputs = zip(*rows, strict=True)
    works = np.unique(names, return_inverse=True)[1]
    rates = ((np.bincount(works, labels) + 0.5) / (np.bincount(works) + 3))[works]
    table = np.column_stack([*inputs, np.log(rates / (1 - rates))])
    regression = LogisticRegression(C=100, solver="newton-cholesky").fit(table, labels)
    model_weight, *weights, _ = regression.coef_[0]
    return [round(weight / model_weight, 2) for weight in weights]


def load_entries(data: Path) -> list[tvtropes_books.Entry]:
    """Load the entries of all splits of `data`."""
    return [entry for file in open_corpus(data).files.values() for entry in tvtropes_books.load(file)]


def write_rows(path: Path, rows) -> Path:
    """Write `rows` to `path` as JSON Lines, and return `path`."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def shuffle_labels(data: Path, output_directory: Path) -> dict:
    """Copy `data` to `output_directory`, with the sentence labels permuted within each work."""
    entries, labels = load_entries(data), defaultdict(list)
    for entry in entries:
        labels[entry.work] += [sentence.is_spoiler for sentence in entry.sentences]
    rng = random.Random(0)
    for work_labels in labels.values():
        rng.shuffle(work_labels)

    def relabel_entry(entry):
        spans = [(Span(0, len(s.text)),) if labels[entry.work].pop() else () for s in entry.sentences]
        sentences = tuple(replace(s, spans=new) for s, new in zip(entry.sentences, spans, strict=True))
        return replace(entry, sentences=sentences)

    output_directory.mkdir(parents=True, exist_ok=True)
    write_rows(output_directory / "entries.jsonl", map(to_row, map(relabel_entry, entries)))
    return {"entries": len(entries)}


def measure_speed(run: Path, data: Path, work_count: int = 20_000, sentence_count: int = 5000) -> dict:
    """Time `predict` with and without `--known`, on a dataset of `work_count` copied works of `data`."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(directory / "cache")
        dataset = directory / "known.jsonl"
        samples = _write_copies(data, dataset, work_count)[:sentence_count]
        (sentence_path := directory / "one.txt").write_text(SENTENCE)
        command = ["predict", run, sentence_path, "--known", dataset, "--work", samples[0]["work"]]
        report = {"works": work_count, "first use": time_command(*command)}
        report["index megabytes"] = round(sum(f.stat().st_size for f in directory.rglob("*.sqlite")) / 1e6)
        report["one sentence"] = _compare_commands(command[:3], command, repetition_count=5)
        reviews = [
            {
                "work": samples[start]["work"],
                "text": " ".join(row["text"] for row in samples[start : start + REVIEW_SENTENCES]),
            }
            for start in range(0, len(samples), REVIEW_SENTENCES)
        ]
        for label, rows in {"lone sentences": samples, "whole reviews": reviews}.items():
            base_command = ["predict", run, write_rows(directory / "input.jsonl", rows)]
            report[f"{len(samples)} sentences as {label}"] = _compare_commands(
                base_command, [*base_command, "--known", dataset], repetition_count=3
            )
    return report


def _write_copies(data: Path, path: Path, work_count: int) -> list[dict]:
    """Write `work_count` renamed copies of the works of `data` to `path`.

    Return one input row for each copy that has a spoiler. That is the worst case: no page is used twice.
    """
    by_work, samples = defaultdict(list), []
    for entry in load_entries(data):
        by_work[entry.work].append(to_row(entry))

    def generate_rows():
        for copy, rows in islice(((copy, rows) for copy in count() for rows in by_work.values()), work_count):
            names = {"work": f"{rows[0]['work']}Copy{copy}", "title": f"{rows[0]['title']} copy {copy}"}
            if any(row["has_spoiler"] for row in rows):
                samples.append({"work": names["work"], "text": rows[0]["sentences"][0]["text"]})
            yield from (row | names for row in rows)

    write_rows(path, generate_rows())
    return samples


def _compare_commands(base_command: list, retrieval_command: list, repetition_count: int) -> dict:
    """Return the median times of the two commands, over interleaved repetitions."""
    times = [
        [time_command(*command)["seconds"] for command in (base_command, retrieval_command)]
        for _ in range(repetition_count)
    ]
    base_seconds, retrieval_seconds = map(statistics.median, zip(*times, strict=True))
    return {
        "seconds": base_seconds,
        "with --known": retrieval_seconds,
        "share of the speed": round(base_seconds / retrieval_seconds, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = {"fit": fit_weights, "shuffle": shuffle_labels, "speed": measure_speed}
    parser.add_argument("command", choices=commands)
    parser.add_argument("paths", nargs=2, type=Path)
    options = parser.parse_args()
    print(json.dumps(commands[options.command](*options.paths), indent=2))


if __name__ == "__main__":
    main()
