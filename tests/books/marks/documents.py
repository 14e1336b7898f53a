"""Random marked documents whose hidden words are known by construction, and the invariants to check.

Nothing here uses the parser's patterns. To fuzz for ten minutes: `python -m tests.books.marks.documents 600`.
"""

import itertools
import random
import re
import sys
import time

from tvtropes_books.marks import MARKUPS, MarkParser, hide, read_marks, remove_marks

# For each family of marks that close each other: its pairs of an opening and a closing mark.
PAIRS = {
    "span": [
        ('<span class="spoiler">', "</span>"),
        ("<SPAN title='a>b' CLASS='big md-spoiler-text'>", "</span >"),
        ('<span class=tg-spoiler title="<3">', "</span>"),
        ("<span data-mx-spoiler>", "</span>"),
        ('<span\n  class="spoiler"\n>', "</span>"),
    ],
    "div": [('<div data-type="spoiler">', "</div>")],
    "label": [('<input type="checkbox" class="spoiler" /><label class="spoiler" for="k">', "</label>")],
    "element": [("<spoiler>", "</spoiler>"), ("<tg-spoiler>", "</tg-spoiler>")],
    "details": [("<details>", "</details>"), ("<details open><summary>End</summary>", "</details>")],
    "escaped": [
        ("&lt;spoiler&gt;", "&lt;/spoiler&gt;"),
        ("&amp;lt;span\nclass=&amp;quot;spoiler&amp;quot;&amp;gt;", "&amp;lt;/span&amp;gt;"),
        ("&lt;i class=&quot;spoiler&quot;&gt;", "&lt;/i&gt;"),
    ],
    "page": [
        ("(view spoiler)[", " (hide spoiler)]"),
        ("(view\nspoiler)[", " (hide\nspoiler)]"),
        ("(view spoiler) [ ", "(hide spoiler) ]"),
        ("<a>(view spoiler)</a><b>[", " <a href=#>(hide spoiler)</a>]</b>"),
    ],
    "bbcode": [
        ("[spoiler]", "[/spoiler]"),
        ('[SPOILER="End"]', "[/Spoiler]"),
        ("[ispoiler]", "[/ispoiler]"),
        ('[spoiler="Part [2]"]', "[/spoiler]"),
        ("[spoiler=Part [2] ends]", "[/spoiler]"),
        ("[spoiler='Sad :[']", "[/spoiler]"),
        ("[spoiler=The\nend]", "[/spoiler]"),
        ("[spoiler\ntitle=End]", "[/spoiler]"),
    ],
    "wiki": [("[[spoiler:", "]]")],
    "link": [('[End](/s "', '")'), ("[End](#spoiler '", "')"), ('[End](/s\n"', '")')],
    "container": [("\n::: spoiler\n", "\n:::\n"), ("\n::: spoiler Part 2: End\n", "\n:::\n")],
    "reddit": [(": >!", "!< "), (": &gt;!", "!&lt; "), (": &amp;gt;!", "!&amp;lt; ")],
    "anilist": [(" ~!", "!~ ")],
    "discord": [(" ||", "|| ")],
}
PROSE = [
    "<3",
    "a<b",
    "x > y",
    "<i>",
    "</i>",
    "<br/>",
    "[sic]",
    "(so)",
    "&amp;",
    "*",
    "`",
    '"',
    "é🙂",
    "!",
    "~",
    ":",
]
STRAY_MARKS = {
    **{family: [mark for pair in pairs for mark in pair] for family, pairs in PAIRS.items()},
    "discord": [" || ", " 4||5 "],
    "prose": [
        "Emma<Persuasion because",
        "<b>So</b>!",
        "cute~!",
        "<!--",
        "<script>",
        '<a href="',
        "[",
        "[=",
        "\\ ",
    ],
}


class DocumentGenerator:
    """Builds a document of unique words: `H1` must be hidden, and `v2` is outside all marks."""

    def __init__(self, seed, has_errors):
        self.random, self.has_errors = random.Random(seed), has_errors
        self.word_ids = itertools.count()
        self.is_unclosed = False
        self.source = self.generate_text(frozenset())

    def generate_word(self, families):
        return f"{'H' if families or self.is_unclosed else 'v'}{next(self.word_ids)}x"

    def generate_text(self, families):
        """Return words, line breaks, prose and spoilers, inside the open marks of `families`."""
        text = self.generate_word(families)
        for _ in range(self.random.randrange(2 if families else 0, 5)):
            space = self.random.choice(["", " ", " ", ". ", "\n", "\n\n"])
            choice = self.random.random()
            if choice < 0.4 and len(families) < 3:
                text += space + self.generate_spoiler(families)
            elif choice < 0.45 and not families:  # Stack Exchange's spoiler ends with its paragraph
                text += "\n>! {}\n{}\n\n".format(*(self.generate_word({"reddit"}) for _ in range(2)))
            elif choice < 0.7 and self.has_errors and not self.is_unclosed:
                # Inside a spoiler, a closing mark of the same family would really close it.
                family = self.random.choice(sorted(STRAY_MARKS.keys() - (families - {"discord"})))
                text += space + self.random.choice(STRAY_MARKS[family])
            else:
                text += f" {self.random.choice(PROSE)} "
            text += self.random.choice(["", " ", "\n"]) + self.generate_word(families)
        return text

    def generate_spoiler(self, families):
        family = self.random.choice(sorted(PAIRS.keys() - (families & {"discord"})))
        opening, closing = self.random.choice(PAIRS[family])
        content = self.generate_text(families | {family})
        if self.has_errors and not families and family != "discord" and self.random.random() < 0.15:
            self.is_unclosed, closing = True, " "
        return opening + content + closing


def get_words(text, spans):
    """Return the generated words of `text` that are hidden entirely, and the others."""
    hidden = {word for start, end in spans for word in re.findall(r"[Hv]\d+x", text[start:end])}
    return hidden, set(re.findall(r"[Hv]\d+x", text)) - hidden


def parse_chunks(chunks, mode):
    """Return the words that one parser hides in `chunks`, and the others."""
    parser = MarkParser(mode)
    words = [get_words(*remove_marks(chunk, parser.parse_text(chunk))) for chunk in chunks]
    return tuple(set().union(*column) for column in zip(*words, strict=True))


def check_document(seed):
    """Assert the invariants for the document of `seed`, which has stray and unclosed marks if it is odd."""
    generator = DocumentGenerator(seed, has_errors=seed % 2)
    source, lines = generator.source, generator.source.split("\n")
    expected = set(re.findall(r"H\d+x", source))
    boundary = generator.random.randrange(len(lines))
    chunks = ["\n".join(chunk) for chunk in (lines[:boundary], lines[boundary:]) if chunk]
    for texts, mode in [([source], "document"), (lines, "lines"), (chunks, "lines"), ([source], "labels")]:
        hidden, visible = parse_chunks(texts, mode)
        if not generator.has_errors:
            assert hidden == expected, (mode, texts, hidden ^ expected)
        elif mode != "labels":
            assert not visible & expected, (mode, texts, visible & expected)
    marked = remove_marks(source, MarkParser().parse_text(source))
    hidden, _ = get_words(*marked)
    markup = generator.random.choice(sorted(MARKUPS))
    assert get_words(*read_marks(hide(*marked, markup), markup)) == get_words(*marked), (markup, source)
    output = hide(*marked, markup, keep_markdown=generator.random.random() < 0.5)
    for texts, mode in [([output], "document"), (output.split("\n"), "lines")]:
        assert not parse_chunks(texts, mode)[1] & hidden, (markup, mode, output)


if __name__ == "__main__":
    deadline, first_seed = time.monotonic() + float(sys.argv[1]), random.randrange(10**9)
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(first_seed)):
        try:
            check_document(seed)
        except AssertionError as error:
            print(seed, error)
    print(f"Checked {seed - first_seed + 1:,} documents from seed {first_seed}.")
