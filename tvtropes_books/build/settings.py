"""The options of a build."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from importlib.metadata import version
from typing import Literal, TypeAlias

from tvtropes_books.build.workers import get_default_worker_count
from tvtropes_books.errors import UserError
from tvtropes_books.sentences import COMPONENT_NAME, Splitter, split_sentences
from tvtropes_books.wiki import names

Format: TypeAlias = Literal["jsonl", "paper"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `build`. All are keyword-only.

    Attributes:
        split_by: "work" assigns all entries of a work to one split, by a hash of its name. "entry" is the
            paper's split, stratified by `has_spoiler`, in which a work occurs in several splits.
        format: "jsonl" writes this project's JSON Lines files. "paper" writes the published file names and
            sentence triplets instead. Both also write Parquet.
        namespaces: The media to keep, such as "Literature". If empty, all are kept.
        as_of: If set, captures that are known to be later than this date are skipped.
        spacy_model: The name or path of an installed spaCy pipeline that replaces the default sentence
            splitter.
        workers: The number of processes that parse pages. The default is one per CPU core, up to 8. It does
            not affect the output.

    Raises:
        UserError: If `namespaces` is a string, or one of its items is not a single word.

    Examples:
        >>> from tvtropes_books.build import SAMPLE, Settings, build
        >>> report = build([SAMPLE], "data", Settings(namespaces=["Literature"], split_by="entry"))
    """

    split_by: Literal["work", "entry"] = "work"
    format: Format = "jsonl"
    namespaces: Sequence[str] = ()
    as_of: date | None = None
    spacy_model: str | None = None
    workers: int = field(default_factory=get_default_worker_count)

    def __post_init__(self) -> None:
        if isinstance(self.namespaces, str):
            raise UserError(f"namespaces takes a list, such as [{self.namespaces!r}].")
        for namespace in self.namespaces:
            if not re.fullmatch(r"[\w-]+", namespace):
                raise UserError(
                    f"--namespace takes one word, such as Literature, not {namespace!r}. Repeat it for more."
                )

    def load_splitter(self) -> Splitter:
        """Return the sentence splitter that `spacy_model` selects."""
        if self.spacy_model is None:
            return split_sentences
        from tvtropes_books.sentences.pipeline import load_pipeline_splitter

        return load_pipeline_splitter(self.spacy_model)

    def describe_splitter(self) -> str:
        """Return the name and version of the sentence splitter, without any local path."""
        return f"{getattr(self.load_splitter(), 'name', COMPONENT_NAME)} (spaCy {version('spacy')})"

    def is_selected(self, work: str) -> bool:
        """Return whether `namespaces` includes the page named `work`."""
        return not self.namespaces or names.get_namespace(work).lower() in map(str.lower, self.namespaces)

    def is_work(self, name: str) -> bool:
        """Return whether `name` is a work's main page. Any namespace in `namespaces` counts as a medium."""
        is_requested = bool(self.namespaces) and self.is_selected(name)
        return names.is_work(name) or (is_requested and not names.is_trope_subpage(name))

    def is_too_new(self, time: datetime | None) -> bool:
        """Return whether `time` is known and later than the date `as_of`."""
        return bool(self.as_of and time and time.toordinal() > self.as_of.toordinal())
