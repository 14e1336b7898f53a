"""Sentence splitting with spaCy.

`split_sentences` is the default splitter. The same rules are the spaCy pipeline component
`tvtropes_sentencizer`, which `nlp.add_pipe` finds without an import.
"""

from tvtropes_books.sentences.lexicon import skip_torch_import
from tvtropes_books.sentences.rules import COMPONENT_NAME, Splitter, split_sentences

__all__ = ["COMPONENT_NAME", "Splitter", "skip_torch_import", "split_sentences"]
