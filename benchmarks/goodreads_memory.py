"""Peak memory of `baseline` on a generated corpus the size of Goodreads.

    python benchmarks/goodreads_memory.py DIRECTORY [OPTIONS OF baseline]

Write 1.3 million reviews (17 million sentences) and the genres of 2.4 million books to DIRECTORY, unless
they exist. Then run the command on all of them, terminate it after a minute of training, and print its peak
resident set size. Linux and macOS only.
"""

import gzip
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from tvtropes_baselines.data.genres import GENRE_WORDS
from tvtropes_books.io.atomic import write_atomically

REVIEW_COUNT, BOOK_COUNT, REVIEWED_BOOK_COUNT = 1_310_000, 2_360_000, 25_000
PROSE = "the story was slow at first but her brother finds a letter and nobody in town believes it"
TRAINING_SECONDS = 60


def generate_reviews(rng: random.Random) -> Iterator[dict[str, Any]]:
    """Yield reviews of 13 sentences of 15 words on average, with spoilers in 7% (3% of sentences)."""
    texts = [" ".join(rng.choices(PROSE.split(), k=rng.randint(4, 26))) + "." for _ in range(100_000)]
    for index in range(REVIEW_COUNT):
        spoiler_rate = 0.45 if rng.random() < 0.07 else 0.0
        sentences = [
            [int(rng.random() < spoiler_rate), text] for text in rng.choices(texts, k=rng.randint(1, 25))
        ]
        yield {
            "review_id": str(index),
            "book_id": str(rng.randrange(REVIEWED_BOOK_COUNT)),
            "review_sentences": sentences,
        }


def generate_genres(rng: random.Random) -> Iterator[dict[str, Any]]:
    """Yield a row of the genres file for each book, with votes for up to five groups."""
    groups = list(GENRE_WORDS)
    for book in range(BOOK_COUNT):
        yield {"book_id": str(book), "genres": {g: rng.randint(1, 999) for g in rng.sample(groups, book % 6)}}


def write_if_missing(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """Write `rows` to `path` as gzipped JSON Lines, unless the file exists."""
    if not path.exists():
        with write_atomically(path) as temporary_path, gzip.open(temporary_path, "wb", 1) as file:
            file.writelines(orjson.dumps(row) + b"\n" for row in rows)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    directory, arguments = Path(sys.argv[1]), sys.argv[2:] or ["minilm", "--genres", "append"]
    directory.mkdir(parents=True, exist_ok=True)
    write_if_missing(directory / "goodreads_reviews_spoiler.json.gz", generate_reviews(random.Random(0)))
    write_if_missing(directory / "goodreads_book_genres_initial.json.gz", generate_genres(random.Random(0)))

    log_lines = []
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "tvtropes_books", "baseline", *arguments]
        command += [f"--data={directory}", f"--out={out}"]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            deadline = None
            for line in process.stderr or ():
                print(line, end="", file=sys.stderr)
                log_lines.append(line.strip())
                if line.startswith("Training"):
                    deadline = deadline or time.monotonic() + TRAINING_SECONDS
                    if time.monotonic() >= deadline:
                        process.terminate()
    if process.returncode > 0:
        sys.exit("The command failed.")
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = {
        "command": " ".join(["baseline", *arguments]),
        "reviews": REVIEW_COUNT,
        "peak_gigabytes": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "warning": next((line for line in log_lines if line.startswith("Warning")), None),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
