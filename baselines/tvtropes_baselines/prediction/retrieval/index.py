"""An SQLite index of a dataset's pages, from which one work can be loaded without the others."""

import hashlib
import logging
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import finalize

import orjson
from tqdm import tqdm

import tvtropes_books
from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.data.readers.descriptions import segment_description
from tvtropes_baselines.prediction.retrieval import page
from tvtropes_baselines.prediction.retrieval.page import Passage, WorkPage
from tvtropes_baselines.prediction.retrieval.titles import WorkCandidate, get_title_keys
from tvtropes_baselines.runs.cache import ensure_cache_directory
from tvtropes_books import UserError

logger = logging.getLogger(__name__)

_INDEX_VERSION = 2  # increment when the schema, the stem statistics or the title keys change
_INDEX_FILE = "pages.sqlite"
_SCHEMA = """
    pragma journal_mode = off;
    create table passages (work, rows);
    create table works (work primary key, title, year, creators, total_count, total_spoiler_count, stems);
    create table names (key, work, primary key (key, work)) without rowid;
"""
_PASSAGES_QUERY = "select rows from passages where work = ? order by rowid"


class PageIndex:
    """A thread-safe, read-only index of a dataset.

    It is built on first use and stored in the user's cache. When the dataset's files change, a new index
    replaces it.

    Args:
        dataset: A directory or file that `build` wrote.

    Raises:
        UserError: `dataset` is not such a dataset, or the index cannot be written.
    """

    def __init__(self, dataset: Path) -> None:
        if not dataset.exists():
            raise UserError(f"{dataset}: no such file or directory. --known takes the output of `build`.")
        if (corpus := open_corpus(dataset)).name not in ("entries", "books"):
            raise UserError(f"{dataset}: has no entries of the wiki. --known takes the output of `build`.")
        files, works_table = list(corpus.files.values()), corpus.works_table
        fingerprint = _hash_file_stats(*files, works_table)

        def build_index(directory: Path) -> None:
            logger.info(f"Indexing {dataset} for --known, into {directory.parent}. This is needed only once.")
            for stale_directory in set(directory.parent.glob("*/")) - {directory}:
                shutil.rmtree(stale_directory, ignore_errors=True)
            try:
                with closing(sqlite3.connect(directory / _INDEX_FILE)) as database, database:
                    _write_tables(database, files, works_table)
            except sqlite3.OperationalError as error:
                raise UserError(f"{directory.parent}: cannot write the index ({error}).") from error
            if _hash_file_stats(*files, works_table) != fingerprint:
                raise UserError(f"{dataset} was replaced during indexing. Repeat the command.")

        finalize(self, (stack := ExitStack()).close)
        name = f"known/{_hash_values(dataset.resolve())}/{fingerprint}"
        self._path = ensure_cache_directory(name, _INDEX_FILE, build_index, stack) / _INDEX_FILE
        database = sqlite3.connect(f"{self._path.as_uri()}?immutable=1", uri=True, check_same_thread=False)
        self._database, self._lock = stack.enter_context(closing(database)), Lock()

    def find_candidates(self, key: str) -> list[WorkCandidate]:
        """Return the works whose `get_title_keys` contain `key`."""
        query = "select work, title, year, creators from names join works using (work) where key = ?"
        return [WorkCandidate(*row) for row in self._fetch_rows(query, key)]

    def list_titles(self) -> list[str]:
        """Return the distinct titles of all works."""
        return [title for (title,) in self._fetch_rows("select distinct title from works")]

    def load_page(self, work: str) -> WorkPage:
        """Load the statistics of the page named `work`. Its passages are loaded lazily."""
        query = "select stems, total_count, total_spoiler_count from works where work = ?"
        [(stems, total_count, total_spoiler_count)] = self._fetch_rows(query, work)

        def load_passages() -> list[Passage]:
            return _decode_passages(self._fetch_rows(_PASSAGES_QUERY, work))

        return WorkPage(work, orjson.loads(stems), total_count, total_spoiler_count, load_passages)

    def _fetch_rows(self, query: str, *parameters: str) -> list[Any]:
        """Execute `query` with `parameters`, and raise `UserError` if the index is corrupt."""
        try:
            with self._lock:
                return self._database.execute(query, parameters).fetchall()
        except sqlite3.DatabaseError as error:
            raise UserError(f"{self._path}: is damaged ({error}). Delete it to have it rebuilt.") from error


def _decode_passages(rows: list[Any]) -> list[Passage]:
    """Convert the `rows` of `_PASSAGES_QUERY`, which are JSON arrays of passages, to one list."""
    values = (value for (encoded,) in rows for value in orjson.loads(encoded))
    return [Passage(text, list(map(tuple, spans)), entry, trope) for text, spans, entry, trope in values]


def _hash_file_stats(*paths: Path | None) -> str:
    """Hash the names, sizes and timestamps of `paths`, ignoring None.

    Hashing their contents would take longer than a prediction. Unlike the mtime, the ctime cannot be reset.
    """
    stats = ((path.name, path.stat()) for path in paths if path)
    return _hash_values(_INDEX_VERSION, *((n, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for n, s in stats))


def _hash_values(*values: object) -> str:
    """Return a short digest of the representations of `values`, to use as a directory name."""
    return hashlib.sha256(ascii(list(values)).encode()).hexdigest()[:24]


def _write_tables(database: sqlite3.Connection, files: Sequence[Path], works_table: Path | None) -> None:
    """Fill the empty `database` from the entries in `files` and the descriptions in `works_table`.

    The first pass stores the passages and counts document frequencies. The second computes each work's
    statistics from its stored passages, so only one work's text is in memory at a time.
    """
    database.executescript(_SCHEMA)
    works: dict[str, WorkCandidate] = {}
    frequencies, sentence_count = Counter[str](), 0
    groups = _read_passages(files, works_table, works)
    for name, passages in tqdm(groups, "Reading pages", unit=" entries", delay=2, disable=None):
        database.execute("insert into passages values (?, ?)", (name, orjson.dumps(passages, default=list)))
        for passage in passages:
            frequencies.update(set(page.extract_stems(passage.text)))
        sentence_count += len(passages)
    database.execute("create index by_work on passages (work)")
    idf = {stem: round(page.compute_idf(count, sentence_count), 2) for stem, count in frequencies.items()}
    for name, work in tqdm(works.items(), "Counting words", unit=" works", delay=2, disable=None):
        passages = _decode_passages(database.execute(_PASSAGES_QUERY, (name,)).fetchall())
        counts, spoiler_counts = page.count_stems(passages)
        stems = {stem: (counts[stem], spoiler_counts[stem], idf[stem]) for stem in counts if idf[stem]}
        row = (*work, counts.total(), spoiler_counts.total(), orjson.dumps(stems))
        database.execute("insert into works values (?, ?, ?, ?, ?, ?, ?)", row)
        database.executemany("insert into names values (?, ?)", ((key, name) for key in get_title_keys(work)))


def _read_passages(
    files: Sequence[Path], works_table: Path | None, works: dict[str, WorkCandidate]
) -> Iterator[tuple[str, list[Passage]]]:
    """Yield the work's name and the passages of each entry in `files` and each description in `works_table`.

    Every work that has an entry is also added to `works`. The descriptions of other works are skipped.
    """
    for file in files:
        for number, entry in enumerate(tvtropes_books.load(file), start=1):
            works.setdefault(entry.work, WorkCandidate(entry.work, entry.title, None, ""))
            entry_id = entry.id or f"{file.name}:{number}"
            yield entry.work, [Passage(s.text, s.spans, entry_id, entry.trope) for s in entry.sentences]
    for work in tvtropes_books.load_works(works_table) if works_table else ():
        if work.work in works:
            works[work.work] = WorkCandidate(work.work, work.title, work.year, ", ".join(work.creators or ()))
            yield work.work, [Passage(text, spans, "", "") for text, spans in segment_description(work)]
