"""Build and load datasets of TV Tropes sentences with exact spoiler spans.

>>> import tvtropes_books
>>> for entry in tvtropes_books.load("data/train.jsonl"):
...     print(entry.trope, [sentence.spoilers for sentence in entry.sentences])
"""

from tvtropes_books.dataset.load import load, load_tropes, load_works
from tvtropes_books.errors import UserError
from tvtropes_books.records import Entry, Sentence, Span, Trope, Work

__all__ = ["Entry", "Sentence", "Span", "Trope", "UserError", "Work", "load", "load_tropes", "load_works"]
__version__ = "0.1.0"
