"""Compare a built dataset with an independent parse of its pages.

    python -m benchmarks.fidelity PAGES_DIRECTORY DATASET

The reference parser shares no code with the build. It streams the HTML through the standard library's
html.parser, and keeps the words of every top-level list item that starts with a link into Main and has
text besides that link. Words are compared as multisets, page by page. An entry's words are those of its
sentences and its trope name. Pages that the build merged into another work are excluded.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

VOID_TAGS = {"br", "hr", "img", "input", "link", "meta", "source", "wbr"}
INLINE_TAGS = {"a", "em", "small", "span", "strike", "strong", "sub", "sup"}
SPLITS = ("train", "validation", "test", "unlabelled")


def find_words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


@dataclass
class ListItem:
    text: str = ""
    spoiler_text: str = ""
    starts_with_trope: bool | None = None
    has_text: bool = False


class ReferenceParser(HTMLParser):
    """Collects the top-level list items of an article."""

    def __init__(self) -> None:
        super().__init__()
        self.open_elements: list[tuple[str, set[str]]] = []
        self.items: list[ListItem] = []

    def handle_starttag(self, tag: str, attribute_pairs: list) -> None:
        attributes = dict(attribute_pairs)
        classes = (attributes.get("class") or "").split()
        state = set(self.open_elements[-1][1]) if self.open_elements else set()
        if attributes.get("id") == "main-article":
            state.add("article")
        if tag == "li" and "article" in state and "item" not in state:
            state.add("item")
            self.items.append(ListItem())
        is_invisible = "display:none" in (attributes.get("style") or "") and "inlinefolder" not in classes
        if (
            tag == "script"
            or "notelabel" in classes
            or "ad-unit" in "".join(classes)
            or (is_invisible and tag == "span")
        ):
            state.add("ignored")
        if "spoiler" in classes:
            state.add("spoiler")
        if tag == "a" and "/Main/" in (attributes.get("href") or ""):
            state.add("trope")
        if tag not in INLINE_TAGS or "inlinefolder" in classes:
            self.handle_data(" ")
        if tag not in VOID_TAGS:
            self.open_elements.append((tag, state))

    def handle_endtag(self, tag: str) -> None:
        if tag not in INLINE_TAGS:
            self.handle_data(" ")
        # An inline end tag never closes a block, and an unmatched end tag closes nothing.
        for depth, (open_tag, _) in reversed(list(enumerate(self.open_elements))):
            if open_tag == tag:
                del self.open_elements[depth:]
                return
            if (tag in INLINE_TAGS and open_tag not in INLINE_TAGS) or tag == "p":
                return

    def handle_data(self, data: str) -> None:
        state = self.open_elements[-1][1] if self.open_elements else set()
        if "item" not in state or "ignored" in state:
            return
        item = self.items[-1]
        if find_words(data):
            item.has_text = item.starts_with_trope is not None
            if item.starts_with_trope is None:
                item.starts_with_trope = "trope" in state
        item.text += data
        item.spoiler_text += data if "spoiler" in state else " "


def read_html(path: Path) -> str:
    """Decode a page of the site, which is UTF-8 or else Windows-1252."""
    try:
        return path.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        return path.read_text(encoding="cp1252", errors="replace")


def parse_items(html: str) -> list[ListItem]:
    """Return the items of a page that start with a trope link and have text."""
    parser = ReferenceParser()
    parser.feed(html[html.rfind("<", 0, html.find('id="main-article"')) : html.find("<footer")])
    return [item for item in parser.items if item.starts_with_trope and item.has_text]


def count_page_words(directory: Path) -> dict[str, tuple[Counter, Counter]]:
    """Return the words and the spoiler words of each page outside Main, by lower-case page name."""
    pages = {}
    for path in sorted(directory.iterdir()):
        html = read_html(path)
        canonical = re.search(r'rel="canonical" href="[^"]*pmwiki\.php/([^"]+)"', html)
        if canonical and not canonical[1].startswith("Main/") and (items := parse_items(html)):
            pages[canonical[1].lower()] = (
                Counter(word for item in items for word in find_words(item.text)),
                Counter(word for item in items for word in find_words(item.spoiler_text)),
            )
    return pages


def count_dataset_words(directory: Path) -> dict[str, tuple[Counter, Counter]]:
    """Return the same counts as `count_page_words`, from a built dataset."""
    pages = defaultdict(lambda: (Counter(), Counter()))
    for split in SPLITS:
        for entry in map(json.loads, (directory / f"{split}.jsonl").read_bytes().splitlines()):
            words, spoiler_words = pages[entry["page"].partition("pmwiki.php/")[2].lower()]
            words.update(find_words(entry["trope"]))
            spoiler_words.update(find_words(entry["trope"]) if entry["trope_is_spoiler"] else ())
            for sentence in entry["sentences"]:
                words.update(find_words(sentence["text"]))
                for start, end in sentence["spans"]:
                    spoiler_words.update(find_words(sentence["text"][start:end]))
    return pages


def main() -> None:
    pages_directory, dataset = map(Path, sys.argv[1:])
    expected, built = count_page_words(pages_directory), count_dataset_words(dataset)
    for merged_work in json.loads((dataset / "report.json").read_text())["duplicate_works"]:
        expected.pop(merged_work.lower(), None)
        built.pop(merged_work.lower(), None)
    results = {}
    for index, name in enumerate(["words", "spoiler words"]):
        kept_count = sum((expected[page][index] & built[page][index]).total() for page in expected)
        expected_count, built_count = (
            sum(c[index].total() for c in pages.values()) for pages in (expected, built)
        )
        results[name] = {
            "on_the_pages": expected_count,
            "kept": kept_count / expected_count,
            "precision": kept_count / built_count,
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
