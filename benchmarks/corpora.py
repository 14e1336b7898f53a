"""Measure whether a tabular corpus is read exactly, and whether time and memory grow linearly.

    python -m benchmarks.corpora marks data/test.jsonl
    python -m benchmarks.corpora size data/train.jsonl --reviews 5740 57400 574000

`marks` writes a split as a table in each markup, and counts the rows that are read back with other text or
spans. `size` makes reviews in IMDb's layout out of the split's sentences, 1,460 characters each on average,
and reads and splits each file in a process of its own. It needs Linux or macOS, and space in TMPDIR.
"""

import argparse
import csv
import json
import random
import resource
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import tvtropes_books
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.document import Document
from tvtropes_books.dataset.splits import SPLITS
from tvtropes_books.marks import MARKUPS, hide
from tvtropes_books.sentences import split_sentences

FILM_COUNT, SPOILER_FRACTION, MEAN_CHARACTERS = 1572, 0.26, 1460


def count_differences(path: Path, column: str, texts: Iterable[str], expected: Iterable[tuple]) -> int:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([cell] for cell in (column, *texts))
    actual = ((d.sentences, d.spans) for d in open_corpus(path).load_split("all"))
    return sum(json.dumps(a) != json.dumps(b) for a, b in zip(actual, expected, strict=True))


def measure_marks(split: Path, directory: Path) -> dict[str, object]:
    """Count, for each markup, the sentences and entries of `split` that change in a round trip.

    The dataset's sentence boundaries also follow a page's bullets and italics, which plain text lacks. The
    report calls an entry `whole` if blank lines between its sentences reproduce its boundaries.
    """
    entries = list(map(Document.from_entry, tvtropes_books.load(split)))
    sentences = [pair for entry in entries for pair in zip(entry.sentences, entry.spans, strict=True)]
    separable = [
        entry for entry in entries if all(len(split_sentences(text)) == 1 for text in entry.sentences)
    ]
    joined_entries = [join_sentences(entry, " ") for entry in entries]
    path = directory / "marked.csv"
    with (offsets := directory / "offsets.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(
            json.dumps({"text": t, "spans": list(map(list, s))}) + "\n" for t, s in joined_entries
        )
    unmarked = [(d.sentences, d.spans) for d in open_corpus(offsets).load_split("all")]
    report: dict[str, object] = {
        "sentences": len(sentences),
        "entries": len(entries),
        "whole": len(separable),
    }
    for markup in MARKUPS:
        report[markup] = {
            "sentences_changed": count_differences(
                path, "sentence", (hide(*s, markup) for s in sentences), (([t], [s]) for t, s in sentences)
            ),
            "whole_entries_changed": count_differences(
                path,
                "text",
                (hide(*join_sentences(entry, "\n\n"), markup) for entry in separable),
                ((entry.sentences, entry.spans) for entry in separable),
            ),
            "entries_cut_otherwise_than_without_marks": count_differences(
                path, "text", (hide(*entry, markup) for entry in joined_entries), unmarked
            ),
        }
    return report


def join_sentences(entry: Document, separator: str) -> tuple[str, list[tvtropes_books.Span]]:
    spans, offset = [], 0
    for text, sentence_spans in zip(entry.sentences, entry.spans, strict=True):
        spans += (tvtropes_books.Span(offset + start, offset + end) for start, end in sentence_spans)
        offset += len(text) + len(separator)
    return separator.join(entry.sentences), spans


def write_reviews(path: Path, split: Path, count: int) -> None:
    sentences = [sentence.text for entry in tvtropes_books.load(split) for sentence in entry.sentences]
    rng, mean = random.Random(0), round(MEAN_CHARACTERS * len(sentences) / sum(map(len, sentences)))
    with path.open("w", encoding="utf-8") as file:
        for _ in range(count):
            review = {
                "movie_id": f"tt{rng.randrange(FILM_COUNT):07}",
                "is_spoiler": rng.random() < SPOILER_FRACTION,
                "review_text": " ".join(rng.choices(sentences, k=rng.randint(1, 2 * mean - 1))),
            }
            file.write(json.dumps(review) + "\n")


def measure_reading(path: Path) -> dict[str, float]:
    split_sentences("It is by J. Doe. Go on.")  # load the sentence splitter before timing
    start = time.process_time()
    corpus = open_corpus(path)
    sentences = sum(int(corpus.load_split(split).sentence_counts.sum()) for split in SPLITS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "file_megabytes": round(path.stat().st_size / 1e6),
        "sentences": sentences,
        "cpu_seconds": round(time.process_time() - start, 1),
        "peak_megabytes": round(peak / 1e6),
    }


def measure_size(split: Path, directory: Path, counts: list[int]) -> dict[str, object]:
    path = directory / "IMDB_reviews.json"
    report: dict[str, object] = {}
    # A process starts with its parent's peak, so the parent does no work.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        for count in counts:
            processes.submit(write_reviews, path, split, count).result()
            report[f"{count} reviews"] = processes.submit(measure_reading, path).result()
    return report


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["marks", "size"])
    parser.add_argument("split", type=Path, help="a file of the dataset")
    parser.add_argument("--reviews", type=int, nargs="+", default=[5740, 57400, 574000])
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        if options.measure == "marks":
            report = measure_marks(options.split, Path(directory))
        else:
            report = measure_size(options.split, Path(directory), options.reviews)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
