"""Check a dataset that was built from the book pages of January 2021.

    python -m benchmarks.books agreement DATASET PUBLISHED_DIRECTORY
    python -m benchmarks.books works DATASET
    python -m benchmarks.books sentences PAGES_DIRECTORY

`agreement` compares it with the paper's published files. `works` and `sentences` score the metadata and the
sentence splitters against the model-labelled samples in labels/, which were not used in development.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain
from pathlib import Path

from benchmarks.fidelity import SPLITS, find_words, parse_items, read_html
from tvtropes_books import Entry, Sentence, load, load_works
from tvtropes_books.sentences import COMPONENT_NAME, split_sentences
from tvtropes_books.wiki.names import normalize_name

LABELS = Path(__file__).parent / "labels"


def read_labels(name: str) -> list[dict]:
    return [json.loads(line) for line in (LABELS / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()]


def compute_statistics(entries: Iterable[Entry]) -> dict[str, float]:
    """Return the columns of the paper's Table 1."""
    counts, works = Counter(), set()
    for entry in entries:
        works.add(entry.work.lower())
        spoilers = [sentence for sentence in entry.sentences if sentence.is_spoiler]
        counts.update(entries=1, sentences=len(entry.sentences), spoiler_sentences=len(spoilers))
        counts.update(partial_spoiler_sentences=sum(sentence.hidden_share < 0.9 for sentence in spoilers))
    return {
        "works": len(works),
        **counts,
        "spoiler_fraction": counts["spoiler_sentences"] / counts["sentences"],
        "partial_fraction": counts["partial_spoiler_sentences"] / counts["spoiler_sentences"],
        "sentences_per_entry": counts["sentences"] / counts["entries"],
    }


def measure_agreement(dataset: Path, published_directory: Path) -> dict[str, object]:
    """Match published sentences to built ones by work and exact text, and compare their labels and spans."""

    def iter_published() -> Iterator[Entry]:
        return chain.from_iterable(map(load, sorted(published_directory.glob("tvtropes_books-*.json.gz"))))

    def iter_built(splits: Iterable[str]) -> Iterator[Entry]:
        return chain.from_iterable(load(dataset / f"{split}.jsonl") for split in splits)

    built: dict[str, dict[str, Sentence]] = defaultdict(dict)
    for entry in iter_built(SPLITS):
        built[entry.work.lower()] |= {sentence.text: sentence for sentence in entry.sentences}
    counts = Counter()
    for entry in iter_published():
        if entry.work.lower() not in built:
            continue
        for sentence in entry.sentences:
            counts["compared"] += 1
            if match := built[entry.work.lower()].get(sentence.text):
                counts.update(matched=1, labels=match.is_spoiler == sentence.is_spoiler)
                if match.is_spoiler and sentence.is_spoiler:
                    # The published spans often extend over a final period that lies outside the tag.
                    words, built_words = (find_words(" ".join(s.spoilers)) for s in (sentence, match))
                    counts.update(
                        spoilers=1, words=words == built_words, offsets=match.spans == sentence.spans
                    )
    return {
        "built": compute_statistics(iter_built(SPLITS[:3])),
        "published": compute_statistics(iter_published()),
        "compared_sentences": counts["compared"],
        "matched_fraction": counts["matched"] / counts["compared"],
        "label_agreement": counts["labels"] / counts["matched"],
        "span_word_agreement": counts["words"] / counts["spoilers"],
        "span_offset_agreement": counts["offsets"] / counts["spoilers"],
    }


def is_same_person(name: str, other_name: str) -> bool:
    """Compare the first initial and the last name, because middle names and initials vary."""
    words, other_words = (
        [w for w in map(normalize_name, n.split()) if w not in ("", "jr")] for n in (name, other_name)
    )
    if "".join(words) == "".join(other_words):
        return True
    return bool(words and other_words) and (words[0][0], words[-1]) == (other_words[0][0], other_words[-1])


def audit_works(dataset: Path) -> dict[str, object]:
    """Score `creators` and `year`. A work's creators are correct only if every one is an author.

    `year` is scored against the labelling model's knowledge, and `page_year` against what the page states.
    """
    works = {work.work.lower(): work for work in load_works(dataset)}
    labels = read_labels("works")
    outcomes: dict[str, dict[int, bool]] = {"creators": {}, "year": {}, "page_year": {}}
    for index, label in enumerate(labels):
        work = works.get(label["work"].lower())
        if work and work.creators:
            authors = list(chain.from_iterable(label["authors"]))
            outcomes["creators"][index] = all(
                any(is_same_person(c, a) for a in authors) for c in work.creators
            )
        if work and work.year:
            outcomes["year"][index] = work.year == label["year"]
            outcomes["page_year"][index] = work.year == (label["page_year"] or label["year"])
    return {"works": len(labels)} | {
        field: {
            "known": len(is_correct) / len(labels),
            "precision": sum(is_correct.values()) / len(is_correct),
            "known_in_dataset": sum(
                getattr(work, field.removeprefix("page_")) is not None for work in works.values()
            )
            / len(works),
            "errors": [labels[index]["work"] for index in is_correct if not is_correct[index]],
        }
        for field, is_correct in outcomes.items()
    }


def find_labelled_text(pages_directory: Path, label: dict) -> str:
    """Return the passage that `label` identifies. Labels hold a hash, because the text is not ours."""
    items = parse_items(read_html(pages_directory / label["file"]))
    suffixes = (" ".join(item.text.split())[-label["length"] :] for item in items)
    return next(text for text in suffixes if sha256(text.encode()).hexdigest().startswith(label["sha256"]))


def score_splitters(pages_directory: Path) -> dict[str, object]:
    """Score the sentence starts that each splitter finds inside the labelled passages."""
    import spacy

    from tvtropes_books.sentences.pipeline import PipelineSplitter, load_pipeline_splitter

    sentencizer = spacy.blank("en")
    sentencizer.add_pipe("sentencizer")
    splitters = {
        COMPONENT_NAME: split_sentences,
        "en_core_web_sm": load_pipeline_splitter("en_core_web_sm"),
        "sentencizer": PipelineSplitter(sentencizer),
    }
    passages = [
        (find_labelled_text(pages_directory, label), set(label["starts"]))
        for label in read_labels("sentences")
    ]
    boundary_count = sum(len(starts) for _, starts in passages)
    results: dict[str, object] = {"passages": len(passages), "boundaries": boundary_count}
    for name, splitter in splitters.items():
        pairs = [({start for start, _ in splitter(text)[1:]}, expected) for text, expected in passages]
        correct_count = sum(len(predicted & expected) for predicted, expected in pairs)
        predicted_count = sum(len(predicted) for predicted, _ in pairs)
        results[name] = {
            "precision": correct_count / predicted_count,
            "recall": correct_count / boundary_count,
            "f1": 2 * correct_count / (predicted_count + boundary_count),
        }
    return results


def main() -> None:
    checks = {"agreement": measure_agreement, "works": audit_works, "sentences": score_splitters}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("paths", type=Path, nargs="+")
    options = parser.parse_args()
    print(json.dumps(checks[options.check](*options.paths), indent=2))


if __name__ == "__main__":
    main()
