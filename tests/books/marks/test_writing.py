import html
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.books.marks.notation import parse_notation
from tvtropes_books.marks import MARKUPS, MarkParser, hide, read_marks, remove_marks
from tvtropes_books.text.spans import normalize_spans

HTML_OPENING = '<span class="spoiler" style="background:currentColor">'
EMOJI = "<:big_smile:123456789012345678>"


@pytest.mark.parametrize(
    ("markup", "source", "expected"),
    [
        ("html", "It is ⟦Ann⟧.", f"<p>It is {HTML_OPENING}Ann</span>.</p>"),
        ("html", "<b>&\r\n⟦</span>⟧", f"<p>&lt;b&gt;&amp;<br>{HTML_OPENING}&lt;/span&gt;</span></p>"),
        ("tvtropes", "It's ⟦Ann⟧ - the cook!", "It's [[spoiler:Ann]] - the cook!"),
        ("tvtropes", "⟦McCoy [sic]⟧", "[[spoiler:[=McCoy=] [=[=]sic[=]=]]]"),
        ("tvtropes", "* ''DVDs'' 5%% OK", "[=*=] [=''=][=DVDs=][=''=] 5[=%%=] OK"),
        ("tvtropes", "a =] {{b}} &lt;", "a =[=]=] [={{=]b[=}}=] &amp;lt;"),
        ("reddit", "It's ⟦Ann⟧ - the cook (2nd).", "It's >!Ann!< - the cook (2nd)."),
        ("reddit", "⟦ a !< b ⟧>!c", "&#32;>!a !&#60; b!< \\>!c"),
        ("reddit", "    ⟦code⟧", "&#32;   >!code!<"),
        ("reddit", "1. *See* u/ann\n- ⟦one\n\ntwo⟧", "1\\. \\*See\\* u\\/ann\n\\- >!one!<\n\n>!two!<"),
        ("reddit", "⟦a⟧b⟦c⟧", ">!a!<&#98;>!c!<"),
        ("reddit", "www.a.org/⟦x⟧", "www\\.a.org/>!x!<"),
        ("discord", "It's ⟦Ann⟧: the cook (2nd).", "It's ||Ann||: the cook (2nd)."),
        ("discord", "⟦Ann dies.⟧ ⟦Bob too.⟧", "||Ann dies. Bob too.||"),
        ("discord", "||`⟦a||b|⟧", "\\|\\|\\`||a\\|\\|b\\|\u200b||"),
        ("discord", "-# @everyone :fire:", "\\-\\# @\u200beveryone \\:fire:"),
        ("discord", "https://a.org/⟦x⟧", "https\\://a.org/||x||"),
        ("goodreads", "It's <b>⟦Ann⟧", "It's &lt;b&gt;<spoiler>Ann</spoiler>"),
        ("goodreads-page", "It's ⟦Ann⟧.", "It's (view spoiler)[Ann (hide spoiler)]."),
        ("bbcode", "⟦Ann[/spoiler]⟧ [1]", "[spoiler]Ann[\u200b/spoiler][/spoiler] [1]"),
        ("anilist", "1. *Oh*, ⟦Ann!~⟧", "&#49;. &#42;Oh&#42;, ~!Ann!&#126;!~"),
    ],
)
def test_spans_are_marked_and_other_text_is_escaped(markup, source, expected):
    assert hide(*parse_notation(source), markup) == expected


# The tokens of each site. The group `stray` matches any other character that the site could interpret.
SITE_TOKENIZERS = {
    "html": rf"(?P<open>{HTML_OPENING})|(?P<close></span>)|</?p>|<br>|(?P<entity>&#?\w+;)|(?P<stray>[<>&])",
    "tvtropes": r"\[=(?P<literal>.*?)=\]|(?P<open>\[\[spoiler:)|(?P<close>\]\])|(?P<entity>&#?\w+;)"
    r"|(?P<stray>[\[\]{}\\|]|''|%%|@@|^[*+#!: -])",
    "reddit": r"\\(?P<literal>[\\`*_{}\[\]()#+.!:|&<>/^~-])|(?P<open>>!)|(?P<close>!<)|(?P<entity>&#?\w+;)"
    r"|(?P<stray>[\\`*_~^\[<>|]|://|^[ #=+-]|^\d+\. )",
    "discord": r"\\(?P<literal>[^\w\s]|_)|(?P<bars>\|\|)|\u200b"
    r"|(?P<stray>[\\`*_~\[<>|]|://|@everyone|^ *[#-])",
}
FRAGMENTS = [
    *"\\`*_~^|[]{}<>#&:;!@%-+=.'\"/ \n",
    *"Ann McCoy 1. [= =] >! !< &amp; &#65; http:// @everyone".split(),
]


def iter_displayed_characters(output, markup):
    """Yield each character that the site displays for `output`, and whether it is hidden."""
    is_hidden = False
    for token in re.finditer(f"{SITE_TOKENIZERS[markup]}|(?P<plain>.)", output, re.MULTILINE):
        assert token.lastgroup != "stray", output
        if token.lastgroup in ("open", "close", "bars"):
            assert token.lastgroup != ("open" if is_hidden else "close"), output
            is_hidden = not is_hidden
        elif token.lastgroup:
            displayed = html.unescape(token[0]) if token.lastgroup == "entity" else token[token.lastgroup]
            yield from ((character, is_hidden) for character in displayed if not character.isspace())
    assert not is_hidden


def join_fragments(fragments):
    characters = [(character, is_hidden) for fragment, is_hidden in fragments for character in fragment]
    text = "".join(character for character, _ in characters)
    hidden = [(index, index + 1) for index, (_, is_hidden) in enumerate(characters) if is_hidden]
    return text, normalize_spans(text, hidden)


def build_text_strategy(fragments):
    return st.lists(st.tuples(st.sampled_from(fragments), st.booleans()), max_size=10).map(join_fragments)


@pytest.mark.parametrize("markup", SITE_TOKENIZERS)
@given(build_text_strategy(FRAGMENTS))
def test_the_site_displays_exactly_the_text_and_its_spans(markup, marked):
    text, spans = marked
    expected = [
        (c, any(start <= index < end for start, end in spans)) for index, c in enumerate(text) if c.strip()
    ]
    assert list(iter_displayed_characters(hide(text, spans, markup), markup)) == expected


MARKS = [
    *"|| ~! !~ <spoiler> </spoiler> [spoiler] [/spoiler] [[spoiler: ]] </span>".split(),
    *"<p> <br> &gt; &lt; ( é 🙂".split(),
    *('<span class="spoiler">', "(view spoiler)[", " (hide spoiler)]"),
]


@pytest.mark.parametrize("markup", MARKUPS)
@given(build_text_strategy(FRAGMENTS + MARKS))
def test_read_marks_reverses_hide(markup, marked):
    assert read_marks(hide(*marked, markup), markup) == marked


@pytest.mark.parametrize(
    ("markup", "source", "expected"),
    [
        ("reddit", "# *So* **good**\n> ⟦Ann⟧ ~~no~~\n- `a`", "# *So* **good**\n> >!Ann!< ~~no~~\n- `a`"),
        ("reddit", "See [it](https://a.org/b_(c)). ⟦Ann⟧", "See [it](https://a.org/b_(c)). >!Ann!<"),
        ("reddit", "1. ⟦Ann⟧\n⟦2. Bob⟧\n    ⟦code⟧", "1. >!Ann!<\n>!2. Bob!<\n&#32;   >!code!<"),
        ("reddit", "*a ⟦b\\*⟧ c*", "\\*a >!b\\*!< c\\*"),
        ("discord", "*It is ⟦Ann* the cook⟧", "*It is ||Ann||* ||the cook||"),
        ("discord", "`it is ⟦Ann⟧`", "||\\`it is Ann\\`||"),
        ("discord", "[⟦Ann⟧](https://a.org/Ann)", "||\\[Ann\\](https\\://a.org/Ann)||"),
        ("discord", "a || b * c \\* ⟦d⟧ @everyone", "a \\|\\| b \\* c \\* ||d|| @\u200beveryone"),
        ("discord", "```\n⟦Ann⟧\n```", "\\`\\`\\`\n||Ann||\n\\`\\`\\`"),
        ("discord", f"So{EMOJI} :fire: ⟦Ann {EMOJI}⟧", f"So{EMOJI} :fire: ||Ann {EMOJI}||"),
        ("discord", "<a:⟦dead⟧_ann:12> ok", "||<a:dead_ann:12>|| ok"),
        ("anilist", "__a__ ~~⟦b⟧~~", "__a__ &#126;&#126;~!b!~&#126;&#126;"),
        ("html", "*a*<br />⟦b⟧", f"<p>*a*<br>{HTML_OPENING}b</span></p>"),
    ],
)
def test_markdown_is_kept_where_it_cannot_expose_a_spoiler(markup, source, expected):
    assert hide(*parse_notation(source), markup, keep_markdown=True) == expected


@pytest.mark.parametrize("markup", ["reddit", "discord", "anilist"])
@given(
    build_text_strategy(
        [*FRAGMENTS, "*a*", " **", "** ", " `a` ", " [a](http://a.org) ", "\n> ", "\n- ", "<:a:1>", ":a:"]
    )
)
def test_kept_markdown_exposes_no_hidden_letter(markup, marked):
    def count_letters(text, spans):
        return Counter(c for start, end in spans for c in text[start:end] if c.isalpha())

    assert count_letters(*marked) <= count_letters(
        *read_marks(hide(*marked, markup, keep_markdown=True), markup)
    )


@given(st.sampled_from(sorted(MARKUPS)), build_text_strategy(FRAGMENTS + MARKS))
def test_parsing_the_output_again_exposes_no_hidden_letter(markup, marked):
    text, spans = marked
    text = re.sub("[Aé]", lambda match: chr(0x4E00 + match.start()), text)  # make these letters unique
    secrets = set(re.findall("[\u4e00-\u9fff]", "".join(text[start:end] for start, end in spans)))
    output = hide(text, spans, markup)
    text, spans = remove_marks(output, MarkParser().parse_text(output))
    assert secrets & set(text) <= {character for start, end in spans for character in text[start:end]}


@pytest.mark.parametrize("message", [f"a_b * 2 {EMOJI} <#12>\r\n```py\nx[0] > 1 || y\n```", "-# \\_(ツ)_/ `"])
def test_a_discord_message_without_spans_changes_only_in_its_mentions(message):
    output = hide(f"@here <@123456789012345678> {message}", [], "discord", keep_markdown=True)
    assert output == f"@\u200bhere <@\u200b123456789012345678> {message}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [("```", r"\`\`\`"), ("a ` b", r"a \` b"), ("a || b", r"a \|\| b"), ("a_b `c`", "a_b `c`")],
)
def test_one_line_of_a_discord_message_cannot_expose_a_spoiler_in_the_next(line, expected):
    assert hide(line, [], "discord", keep_markdown=True, is_fragment=True) == expected


def test_an_unknown_markup_raises_an_error_that_lists_the_choices():
    with pytest.raises(ValueError, match="tvtropes, reddit, discord"):
        hide("text", [], "latex")
