from collections import Counter

import pytest

from tests.books.marks.documents import check_document
from tests.books.marks.notation import format_notation, parse_notation
from tvtropes_books.marks import MarkParser, is_decidable, read_marks, remove_marks, select_markups


def parse_lines(source):
    parser = MarkParser("lines")
    return "\n".join(
        format_notation(*remove_marks(line, parser.parse_text(line))) for line in source.split("\n")
    )


def parse_document(source):
    return format_notation(*remove_marks(source, MarkParser().parse_text(source)))


def test_generated_documents_expose_no_hidden_word():
    for seed in range(100):
        check_document(seed)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("A >!b!<, ||c||, ~!d!~ and [[spoiler:e]].", "A ⟦b⟧, ⟦c⟧, ⟦d⟧ and ⟦e⟧."),
        ("A <SPOILER>b</Spoiler>, [Spoiler=The end]c[/SPOILER].", "A ⟦b⟧, ⟦c⟧."),
        ('A [spoiler="Part ]2["]b[/spoiler], [spoiler=Part [2]]c[/spoiler].', "A ⟦b⟧, ⟦c⟧."),
        ("A &amp;gt;!b!&amp;lt;, &amp;amp;lt;spoiler&amp;amp;gt;c", "A ⟦b⟧, ⟦c⟧"),
        ("::: spoiler Part 2: End\na\n:::", "\n⟦a⟧\n"),
        ("A (view spoiler)[b [sic] (hide spoiler)].", "A ⟦b [sic]⟧."),
        ("A (view spoiler) [b (hide spoiler) ].", "A ⟦b⟧."),
        (
            "A <a class=spoiler>(view spoiler)</a><i class=spoilerBox>[b <a id=x>(hide spoiler)</a>]</i>.",
            "A ⟦b⟧.",
        ),
        ('A <input class="spoiler" /><label class="spoiler">b</label>.', "A ⟦b⟧."),
        ("<span title='x' class='big spoiler'>a <span>b</span> c</span>", "⟦a <span>b</span> c⟧"),
        ("A <details>\n<summary>End</summary>b</details>.", "A ⟦b⟧."),
        ('A <img class="spoiler" src="b.png">.', 'A ⟦<img class="spoiler" src="b.png">⟧.'),
        ("A [b [sic]](/spoiler), [spoiler](#s 'c').", "A ⟦b [sic]⟧, spoiler ⟦c⟧."),
        ("A &gt;!b!&lt; &amp; &lt;spoiler&gt;c&lt;/spoiler&gt;", "A ⟦b⟧ &amp; ⟦c⟧"),
        ("*A* >! b\n\nc !< \\_", "*A*  ⟦b\n\nc⟧  \\_"),
        ("A\n\n>! b\n>! c\n\nd", "A\n\n ⟦b\n c⟧\n\nd"),
        ("||a >!b!< c|| [spoiler]d [spoiler]e[/spoiler] f[/spoiler]", "⟦a b c d e f⟧"),
        ("[[spoiler:a [sic]]] [b [[spoiler:c]]]", "⟦a [sic]⟧ [b ⟦c⟧]"),
        ("[[spoiler:a [[note]]b[[/note]] c]][[[spoiler:d]]]", "⟦a [[note]]b[[/note]] c⟧[⟦d⟧]"),
        ("<spoiler>!a!</spoiler>", "⟦!a!⟧"),
        ("Oh!~!Ann!!~! >!Bob!!<!", "Oh!⟦Ann!⟧! ⟦Bob!⟧!"),
        ("1<two because >!a!< b", "1<two because ⟦a⟧ b"),
        (
            "He leaves||. Bob dies.||Then ||(so)||, ||Ann||'s cat.",
            "He leaves⟦. Bob dies.⟧Then ⟦(so)⟧, ⟦Ann⟧'s cat.",
        ),
        ("A <spoiler>it was trunc", "A ⟦it was trunc⟧"),
        ("A (view spoiler) [it was trunc", "A ⟦it was trunc⟧"),
    ],
)
def test_unambiguous_marks_give_the_same_spans_in_every_mode(source, expected):
    assert read_marks(source) == parse_notation(expected)
    assert parse_document(source) == expected
    assert "\n" in source or parse_lines(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "A spoiler-free review, with no details. [Spoilers] [spoiler alert] <major spoilers ahead>",
        "Emma || Jane Austen, and d]] </span> wow!<3",
        r"\||b",
        "<i>Emma</i>! So good!<br/> So cute~! Yes",
        '<span class="no-spoiler">a</span> <a href="/spoilers" title="My spoiler policy">b</a>',
        '<div data-spoiler="false">a</div> [my spoilers](/spoilers/emma) [spoiler](https://a.org)',
        "[=[[spoiler:=]a]]",
        "I opened (view spoiler) and left.",
    ],
)
def test_text_that_only_resembles_a_mark_is_unchanged(source):
    assert read_marks(source) == (source, ())
    assert parse_document(source) == source


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("A [spoiler]b", "A ⟦b⟧"),
        ("A [spoiler=Part [2]b", "A ⟦Part [2]b⟧"),
        ("A ::: spoiler b", "A  ⟦b⟧"),
        ("A ||b", "A ⟦b⟧"),
        ("A >!b\n\nc", "A ⟦b\n\nc⟧"),
        ("a. (hide spoiler)] b", "⟦a.⟧ b"),
        ("a|| b", "⟦a⟧ b"),
        ("A || b || c || d", "A  ⟦b  c⟧  d"),
        ("Blog || Photos || News", "Blog  ⟦Photos⟧  News"),
        ("A >!b!< c!< d", "A ⟦b c⟧ d"),
        (">!a\n\nb!< c", "⟦a\n\nb⟧ c"),
        ("<i>A</i>! b >!c!< d", "<i>A</i>! ⟦b c⟧ d"),
        ('<span class="spoiler">a<!-- </span> -->b</span> c', "⟦a<!--  -->b⟧ c"),
        ('A <span class="spoiler" b', 'A ⟦<span class="spoiler" b⟧'),
    ],
)
def test_ambiguous_marks_hide_every_plausible_span_and_are_undecidable_as_labels(source, expected):
    assert parse_document(source) == expected
    marks = MarkParser("labels").parse_text(source)
    assert marks.ambiguous_markups and not is_decidable(marks, marks.markups | marks.ambiguous_markups)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a <spoiler>b\n\nc\nd</spoiler> e\nf", "a ⟦b⟧\n\n⟦c⟧\n⟦d⟧ e\nf"),
        ("a <spoiler>b\nc <spoiler>d</spoiler>\ne", "a ⟦b⟧\n⟦c d⟧\n⟦e⟧"),
        ("[[spoiler:a\n[[b\nc]]\nd]] e", "⟦a⟧\n⟦[[b⟧\n⟦c]]⟧\n⟦d⟧ e"),
        ("a ||b\nc ||d||\ne|| f\ng", "a ⟦b⟧\n⟦c d⟧\n⟦e⟧ f\ng"),
        ("4||5\na ||b\nc|| d\ne", "4⟦5⟧\n⟦a b⟧\n⟦c⟧ d\ne"),
        ("a || b\nc || d\ne || f", "a  ⟦b⟧\n⟦c  d⟧\n⟦e  f⟧"),
        ("a || b || c\nd", "a  ⟦b⟧  c\nd"),
        (">! a\nb\n\nc", " ⟦a⟧\n⟦b⟧\n\nc"),
        (">! a >!b!< c!<3\n\nd", " ⟦a b c!<3⟧\n\nd"),
        ("a\n::: spoiler End\n::: note\nb\n:::\nc\n:::\nd", "a\n\n⟦::: note⟧\n⟦b⟧\n⟦:::⟧\n⟦c⟧\n\nd"),
        ('a <span\nclass="spoiler">b</span> c', "a <span\n⟦b⟧ c"),
        ("a (view\nspoiler)[b\nc (hide\nspoiler)] d", "a (view\n⟦b⟧\n⟦c (hide⟧\n d"),
        ("a (view\nof b)", "a (view\nof b)"),
        ("<i>a</i>! So cute~!\nb", "<i>a</i>! So cute~!\nb"),
    ],
)
def test_a_mark_stays_open_in_later_lines(source, expected):
    assert parse_lines(source) == expected


@pytest.mark.parametrize(("opening", "is_hidden"), [("<spoiler>a", True), ("a ||b", True), ("a || b", False)])
def test_only_a_possible_separator_expires_after_the_length_of_a_message(opening, is_hidden):
    lines = parse_lines(opening + "\nBob dies." * 1000).split("\n")
    assert lines[400] == "⟦Bob dies.⟧"
    assert (lines[-1] == "⟦Bob dies.⟧") == is_hidden


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Emma || Austen. ||Ann|| dies.", "Emma || Austen. ⟦Ann⟧ dies."),
        ("Blog || Photos || News", "Blog || Photos || News"),
        ("[Spoiler] a [spoiler]b[/spoiler]", "[Spoiler] a ⟦b⟧"),
        ("::: spoiler End\na\n:::", "\n⟦a⟧\n"),
    ],
)
def test_labels_exclude_separators_warnings_and_titles(source, expected):
    assert read_marks(source) == parse_notation(expected)


def test_prose_that_parses_as_a_spoiler_tag_is_not_deleted():
    assert parse_document("1<b is a spoiler > 2</b>") == "1⟦<b is a spoiler > 2⟧"


def test_named_markups_decode_their_escapes_and_additional_spans_are_converted():
    source = "<p>Tom &amp; <i>Ann</i> <sigh></p><p>||Both|| die.</p>"
    hidden = [(source.index("Ann"), source.index("</i>"))]
    expected = parse_notation("Tom & ⟦Ann⟧ <sigh>\n\n\n\n||Both|| die.")
    assert read_marks(source, "HTML", hidden=hidden) == expected


def test_a_rare_punctuation_markup_is_not_a_markup_of_the_corpus():
    markups = select_markups(Counter(html=100, bbcode=1, reddit=10, discord=9))
    assert markups == ["bbcode", "html", "reddit"]
    rows = ["a || b || c", "a ||b|| c", "a >!b", "a <spoiler>b"]
    assert [is_decidable(MarkParser("labels").parse_text(row), markups) for row in rows] == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "<spoiler>\n",
        '<a x="',
        " spoiler=a",
        "[",
        "[=",
        "x >!\n\n",
        " || ",
        "<b>!",
        ":",
        "[spoiler=[a]",
        "[spoiler='",
        "amp;",
    ],
)
def test_a_spoiler_stays_hidden_after_repetitive_text(unit):
    source = "spoiler ](/s ::: <span " + unit * 3000 + "\n\nThen <spoiler>Odile drowns</spoiler>."
    start = source.index("Odile")
    for mode in ("document", "lines"):
        spans = MarkParser(mode).parse_text(source).spans
        assert any(span.start <= start and start + len("Odile drowns") <= span.end for span in spans)
