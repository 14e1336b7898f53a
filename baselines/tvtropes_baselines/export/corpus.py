"""Export of a corpus's splits to a directory, in a format for other NLP tools."""

import shutil
from pathlib import Path

from tvtropes_baselines.data.corpus import ALL_SPLIT, Corpus
from tvtropes_baselines.export.formats import FORMATS, ExportCounts, tokenize_documents
from tvtropes_books import UserError
from tvtropes_books.dataset.splits import SPLITS
from tvtropes_books.io.atomic import replace_directory
from tvtropes_books.io.paths import check_output_path

_STATE_NAME = ".tvtropes-books-export"


def export_corpus(
    corpus: Corpus, format_name: str, out: Path, overwrite: bool = False
) -> dict[Path, ExportCounts]:
    """Write one file for each labelled split. `out` changes only after all of them are complete.

    Args:
        corpus: A corpus that has spans.
        format_name: "bio" or "spacy".
        out: The output directory, which is created if necessary.
        overwrite: Whether to replace a previous export, including its splits that `corpus` lacks.

    Returns:
        The counts of each written file, by path.

    Raises:
        UserError: If `corpus` has no spans, an output file is an input or exists without `overwrite`, or
            another command is writing to `out`.
    """
    suffix, write_documents = FORMATS[format_name]
    names = {split: f"{split}{suffix}" for split in SPLITS}
    if any(out.resolve() == file.parent.resolve() for file in corpus.files.values()):
        raise UserError(f"{out} holds the corpus itself. Choose another --out.")
    with replace_directory(out, _STATE_NAME, list_obsolete=lambda _: names.values()) as directory:
        for path in filter(Path.exists, (out / name for name in names.values())):
            check_output_path(path, corpus.files.values())
            if not path.is_file():
                raise UserError(f"{path} exists and is not a file. Choose another --out.")
            if not overwrite:
                raise UserError(f"{path} already exists. Choose another --out, or pass --overwrite.")
        splits = [split for split in SPLITS if corpus.files.keys() & {split, ALL_SPLIT}]
        stores = {split: corpus.load_split(split) for split in splits}
        if not stores or not all(store.has_spans for store in stores.values()):
            raise UserError(f"{corpus.path}: has no spans to export, only sentence or document labels.")
        counts = {}
        for split, store in stores.items():
            path, staged_path = out / names[split], directory / names[split]
            counts[path] = ExportCounts()
            documents = store.iterate(f"Writing {path.name}")
            write_documents(staged_path, tokenize_documents(documents, counts[path]))
            if path.exists():
                shutil.copymode(path, staged_path)
    return counts
