"""Model-written pages in the site's markup, for tests."""

import re

from tvtropes_books import Sentence, Span
from tvtropes_books.wiki import pages
from tvtropes_books.wiki.entries import extract_trope_list

NOTE = (
    '<span class="notelabel" onclick="togglenote(\'n1\');"><sup>note&nbsp;</sup></span>'
    '<span id="n1" class="inlinefolder" isnote="true" style="cursor:pointer;display:none;">'
)


def format_link(name, text=None):
    text = text or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.partition("/")[2])
    return f"<a class='twikilink' href='/pmwiki/pmwiki.php/{name}'>{text}</a>"


def expand_shorthand(html):
    """Expand shorthand: <s>…</s> is a spoiler, <n>…</n> a note, <q>…</q> a quote, {Main/Name|text} a link."""
    html = re.sub(r"\{(\w+/\w+)(?:\|([^}]*))?\}", lambda match: format_link(match[1], match[2]), html)
    for shorthand, start_tag, end_tag in [
        ("s", '<span class="spoiler" title="a spoiler">', "</span>"),
        ("n", NOTE, "</span>"),
        ("q", "<div class='indent'>", "</div>"),
    ]:
        html = html.replace(f"<{shorthand}>", start_tag).replace(f"</{shorthand}>", end_tag)
    return html


def format_list(*items):
    return "<ul>" + "".join(f"<li> {item}</li>" for item in items) + "</ul>"


def format_entry(text="It is <s>the cook</s>.", trope="TheMole"):
    return f"{{Main/{trope}}}: {text}"


def format_index_rows(indexes):
    return "".join(format_list("{Film/Before}", format_link(index), "{Film/After}") for index in indexes)


def create_page(name="Literature/Emma", body=None, tabs=(), heading=None, head="", indexes=()):
    """Return a page in the markup of 2024."""
    namespace, title = name.split("/")
    tab_bar = "".join(
        f'<li><a href="/pmwiki/pmwiki.php/{tab}" class="subpage-link ">tab</a></li>' for tab in tabs
    )
    return expand_shorthand(f"""<!DOCTYPE html><html><head><meta charset="utf-8">
<link rel="canonical" href="https://tvtropes.org/pmwiki/pmwiki.php/{name}" /></head>
<body><ul><li>{{Main/Menu}}: Not in the article.</li></ul>
<input type="hidden" id="groupname-hidden" value="{namespace}"/>
<input type="hidden" id="title-hidden" value="{title}"/>
<h1 class="entry-title">{heading or title}</h1>{head}<ul class="subpage-links">{tab_bar}</ul>
<div id="main-article" class="article-content">{format_list(format_entry()) if body is None else body}</div>
<div class="section-links">{format_list(format_entry("Not in the article either."))}
{format_index_rows(indexes)}</div></body></html>""")


def extract_entries(body):
    root = pages.parse_html(create_page(body=body).encode())
    entries = extract_trope_list(pages.find_article(root)).entries
    for item in entries:  # `Sentence` validates the spans
        item.sentences = [Sentence(row["text"], row["spans"], row["kind"]) for row in item.sentences]
    return entries


def parse_sentence(marked):
    """Parse a string such as `note| It is ⟦Ann⟧.` into a `Sentence`."""
    kind, _, marked = marked.rpartition("| ")
    text, spans = "", []
    for number, segment in enumerate(re.split("[⟦⟧]", marked)):
        if number % 2:
            spans.append(Span(len(text), len(text) + len(segment)))
        text += segment
    return Sentence(text, tuple(spans), kind or "body")
