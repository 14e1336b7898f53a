"""Opening a corpus: finding its files, detecting its type, and loading its splits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

import tvtropes_books
from tvtropes_baselines.data import sampling
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.genres import GenreVotes, load_genre_votes
from tvtropes_baselines.data.readers import goodreads
from tvtropes_baselines.data.readers.columns import Columns
from tvtropes_baselines.data.readers.tabular import TabularCorpusReader
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_books import UserError
from tvtropes_books.dataset.load import find_table, is_table
from tvtropes_books.dataset.schema import TABLE_FIELDS
from tvtropes_books.dataset.splits import SPLITS, UNLABELLED, compute_stable_hash
from tvtropes_books.io.compression import compute_sha256, strip_compression_suffix
from tvtropes_books.io.tables import Table

ALL_SPLIT = "all"
# Among copies of one file in several formats, the earlier suffix is read.
_SUFFIXES = (".jsonl", ".json", ".ndjson", ".parquet", ".csv", ".tsv", ".xlsx", ".txt")
_METADATA_WORDS = {"genres", "details"}  # Goodreads and IMDb keep such a file beside their reviews
_SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "val", "dev", "dev1"},
    "test": {"test"},
    UNLABELLED: {UNLABELLED},
}


@dataclass
class Corpus:
    """A labelled corpus, whose splits are loaded on first use.

    Attributes:
        path: The file or directory that the user named.
        name: `entries` (this project's dataset), `books` (the published files), `goodreads`, `movies` (a
            table with the columns sentence and spoiler) or `table` (any other).
        files: The file of each split, or a single file under `all`.
        genres_file: Goodreads' genre votes.
        tabular_reader: The reader of a `movies` or `table` corpus.
    """

    path: Path
    name: str
    files: dict[str, Path]
    genres_file: Path | None = None
    tabular_reader: TabularCorpusReader | None = None
    _splits: dict[str, DocumentStore] = field(default_factory=dict, repr=False)

    def load_split(self, name: str) -> DocumentStore:
        """Return the split `train`, `validation`, `test`, `unlabelled` or, for a single file, `all`.

        Raises:
            UserError: The corpus has no such split, or its file is empty or malformed.
        """
        if name not in self._splits:
            if name in self.files:
                self._splits[name] = self._read_file(name)
            elif ALL_SPLIT in self.files and name in SPLITS:
                self._splits |= self._split_documents(self.load_split(ALL_SPLIT))
            else:
                file_names = ", ".join(path.name for path in self.files.values())
                raise UserError(f"{self.path}: has no file for the split {name!r}, only {file_names}.")
        return self._splits[name]

    def describe_split(self, split: str) -> str:
        """Return the name of `split` for a message: its file, if it has one of its own."""
        return str(self.files.get(split) or f"{self.path} ({split} split)")

    def check_classes(self, split: str, documents: DocumentStore) -> DocumentStore:
        """Return `documents`, or raise `UserError` unless they have both spoilers and other sentences."""
        labels, name = documents.labels, self.describe_split(split)
        if not len(labels):
            raise UserError(f"{name}: has no sentences to use.")
        if labels.all() or not labels.any():
            raise UserError(
                f"{name}: has only one class. {'All' if labels.all() else 'None'} of the "
                f"{len(labels):,} sentences in use are spoilers, and both classes are required."
            )
        return documents

    def check_genres(self, documents: DocumentStore) -> None:
        """Raise `UserError` unless `documents` have genre votes."""
        if not documents.has_genres:
            advice = (
                "A build puts them in works.jsonl, from the pages' indexes: keep it beside the splits."
                if self.name in ("entries", "books")
                else "Goodreads keeps them in goodreads_book_genres_initial.json.gz: "
                "put it beside the reviews, or pass --genres-file."
            )
            raise UserError(f"{self.path}: this model reads genres, and the corpus has none. {advice}")

    def get_identity(self, reads_genres: bool = False) -> dict[str, object]:
        """Return what a run records about its data. It contains no path, so the files may move.

        Of the works table only the genres count, and only if the model `reads_genres`.
        """
        identity: dict[str, object] = {"corpus": self.name, "sha256": self.checksums}
        if self.tabular_reader and self.name == "table":
            identity["columns"] = asdict(self.tabular_reader.columns)
        if reads_genres and (votes := self._work_genres):
            identity["genres"] = f"{compute_stable_hash(repr(sorted(votes.items()))):016x}"
        return identity

    @cached_property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 digest of each file, by its split."""
        files = self.files | ({"genres": self.genres_file} if self.genres_file else {})
        return {name: compute_sha256(path) for name, path in files.items()}

    @cached_property
    def works_table(self) -> Path | None:
        """The dataset's works table, if it is in the same directory as the entries."""
        table = find_table(_get_directory(self.path), "works") if self.name in ("entries", "books") else None
        return table if table and is_table(table, "works") else None

    @cached_property
    def _work_genres(self) -> dict[str, GenreVotes]:
        return load_genre_votes(self.works_table) if self.works_table else {}

    @cached_property
    def _book_genres(self) -> dict[str, bytes]:
        return goodreads.read_genres(self.genres_file) if self.genres_file else {}

    def _split_documents(self, documents: DocumentStore) -> dict[str, DocumentStore]:
        reader, work_count = self.tabular_reader, len(documents.work_names)
        has_works = reader and reader.columns.work and work_count >= sampling.MIN_WORK_COUNT
        if has_works or self.name in ("entries", "movies"):
            return sampling.split_by_work(documents)
        return sampling.split_by_text(documents) if reader else sampling.split_stratified(documents)

    def _read_file(self, split: str) -> DocumentStore:
        path, reader = self.files[split], self.tabular_reader
        documents: Iterator[Document]
        if reader:
            documents = reader.read_documents(split)
        elif self.name == "goodreads":
            documents = goodreads.read_reviews(path, self._book_genres)
        else:
            documents = map(Document.from_entry, tvtropes_books.load(path))
            if votes := self._work_genres:
                documents = (replace(entry, genres=votes.get(entry.work, {})) for entry in documents)
        progress = tqdm(documents, f"Reading {path.name}", unit=" documents", delay=2, disable=None)
        store = DocumentStore(progress, bool(reader and reader.by_review))
        if not store and split != UNLABELLED:
            raise UserError(f"{path}: has no rows.")
        if ALL_SPLIT in self.files:  # no other file needs the genres, so free their memory
            self.__dict__.pop("_book_genres", None)
        return store


def open_corpus(
    path: str | Path | Corpus, genres_file: Path | None = None, columns: Columns | None = None
) -> Corpus:
    """Find the files of a corpus and detect its type.

    Args:
        path: A directory of splits or a single file. An open corpus is returned unchanged.
        genres_file: Goodreads' genre votes. By default they are looked for beside the reviews.
        columns: The columns of a table, where they do not have the usual names.

    Raises:
        UserError: There is no corpus at `path`, or its files or columns are ambiguous.
    """
    if isinstance(path, Corpus):
        return path
    path, columns = Path(path), columns or Columns()
    copies = _find_files(path)
    files = {split: paths[0] for split, paths in copies.items()}
    first_table = Table(next(iter(files.values())), columns.key_names)
    if (name := _detect_corpus_type(first_table)) == "table":
        tables = {
            split: [
                first_table if file == first_table.path else Table(file, columns.key_names) for file in paths
            ]
            for split, paths in copies.items()
        }
        reader = TabularCorpusReader(tables, columns)
        return Corpus(path, "movies" if reader.is_like_movies else name, files, genres_file, reader)
    if columns != Columns():
        raise UserError(f"{path}: its sentences carry their own labels, so it has no columns to name.")
    if name == "goodreads" and genres_file is None:
        others = [file for file in _list_data_files(_get_directory(path)) if file not in files.values()]
        genres_file = next(iter(_select_copies(others, "genres", {"genres"})), None)
    return Corpus(path, name, files, genres_file)


def open_corpora(paths: Sequence[Path], genres_file: Path | None, columns: Columns) -> list[Corpus]:
    """Open each of `paths`. `columns` apply to the tables that have them, and at least one must."""

    def has_columns(path: Path) -> bool:
        table = Table(next(iter(_find_files(path).values()))[0], columns.key_names)
        return _detect_corpus_type(table) == "table" and columns.is_subset_of(table)

    targets = (len(paths) > 1 and list(filter(has_columns, paths))) or paths
    return [open_corpus(path, genres_file, columns if path in targets else None) for path in paths]


def _find_files(path: Path) -> dict[str, list[Path]]:
    """Return the file of each split at `path`, followed by its copies in other formats."""
    if not path.exists():
        raise UserError(f"{path}: no such file or directory. Pass --data, or run `tvtropes-books build`.")
    if not path.is_dir():
        return {ALL_SPLIT: [path]}
    files = _list_data_files(path)
    splits = {split: _select_copies(files, split, words) for split, words in _SPLIT_WORDS.items()}
    if any(splits.values()):
        return {split: copies for split, copies in splits.items() if copies}
    files = [file for file in files if not _METADATA_WORDS & _get_name_words(file)]
    files = [file for file in files if strip_compression_suffix(file).stem not in TABLE_FIELDS] or files
    if not files:
        raise UserError(f"{path}: holds no corpus (no CSV, TSV, JSON, Parquet or Excel file).")
    return {ALL_SPLIT: _select_copies(files, "corpus")}


def _list_data_files(directory: Path) -> list[Path]:
    """List the data files in order of `_SUFFIXES`. Beside other data, a .txt file is a note or a log."""
    paths = [path for path in sorted(directory.iterdir()) if not path.name.startswith((".", "~$"))]
    files = [
        path for suffix in _SUFFIXES for path in paths if strip_compression_suffix(path).suffix == suffix
    ]
    files = list(filter(Path.is_file, files))
    return [path for path in files if strip_compression_suffix(path).suffix != ".txt"] or files


def _select_copies(files: list[Path], role: str, words: set[str] | None = None) -> list[Path]:
    """Return the `files` that have one of `words` in their name, which must differ only in suffix.

    A file whose stem is exactly `role` takes precedence.
    """
    files = [file for file in files if not words or words & _get_name_words(file)]
    files = [file for file in files if strip_compression_suffix(file).stem == role] or files
    if len({strip_compression_suffix(file).stem for file in files}) > 1:
        names = ", ".join(file.name for file in files)
        raise UserError(f"{files[0].parent}: cannot tell which is the {role} file: {names}. Keep only one.")
    return files


def _get_name_words(path: Path) -> set[str]:
    return set(re.split(r"[\W_]+", strip_compression_suffix(path).stem))


def _get_directory(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _detect_corpus_type(table: Table) -> str:
    """Return `goodreads`, `books`, `entries` or `table`, from the fields of the first row."""
    _, row = next(table.read_rows(), (0, None))
    if row is None:
        raise UserError(f"{table.path}: has no rows.")
    if isinstance(row.get("review_sentences"), list):
        return "goodreads"
    if isinstance(sentences := row.get("sentences"), list) and {"page", "trope"} <= row.keys():
        return "books" if sentences and isinstance(sentences[0], list) else "entries"
    return "table"
