"""Parse and render inline spoiler markup.

>>> read_marks("It was ||the cook||.")
MarkedText(text='It was the cook.', spans=(Span(start=7, end=15),))
>>> hide(*_, "reddit")
'It was >!the cook!<.'
"""

from tvtropes_books.marks.markups import MARKUPS
from tvtropes_books.marks.parser import NO_MARKS, MarkParser, Marks
from tvtropes_books.marks.reading import MarkedText, is_decidable, read_marks, remove_marks, select_markups
from tvtropes_books.marks.writing import hide

__all__ = [
    "MARKUPS",
    "NO_MARKS",
    "MarkParser",
    "MarkedText",
    "Marks",
    "hide",
    "is_decidable",
    "read_marks",
    "remove_marks",
    "select_markups",
]
