"""Selection of dump rows by page name, so that most rows need no HTML parsing."""

from bisect import bisect_left
from collections.abc import Callable

from tvtropes_books.build import reasons
from tvtropes_books.build.extract import Page
from tvtropes_books.build.settings import Settings
from tvtropes_books.wiki import names


class DumpPageFilter:
    """Accepts works immediately, and child pages once a page that they may belong to has been parsed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._linked_names: set[str] = set()
        self._title_stems: set[str] = set()

    def is_selected(self, name: str) -> bool:
        """Return whether `name` alone identifies a selected work or a trope subpage."""
        settings = self._settings
        return settings.is_selected(name) if settings.is_work(name) else names.is_trope_subpage(name)

    def can_be_child(self, name: str) -> bool:
        """Return whether `name` could be a subpage or a character sheet."""
        return names.is_character_sheet(name) or not (self._settings.is_work(name) or names.is_reserved(name))

    def get_skip_reason(self, name: str) -> str:
        """Return the reason under which a rejected row for `name` is counted."""
        if self.can_be_child(name):
            return reasons.NOT_A_CHILD
        return reasons.OTHER_NAMESPACE if self._settings.is_work(name) else reasons.NOT_A_WORK

    def can_skip_namespace(self, namespace: str) -> bool:
        """Return whether no page in `namespace`, such as YMMV, is needed. Main has the tropes' redirects."""
        return self.get_skip_reason(f"{namespace}/Any") == reasons.NOT_A_WORK and namespace.lower() != "main"

    def add_page(self, page: Page) -> None:
        """Record the child pages that `page` links to, and the title stems of works and character sheets."""
        self._linked_names.update(map(str.lower, page.child_names))
        self._title_stems.update(
            map(names.get_title_stem, filter(names.is_character_sheet, page.child_names))
        )
        if page.is_work:
            self._title_stems.update(
                map(names.get_title_stem, {page.name, page.redirect_source or page.name})
            )

    def create_child_predicate(self) -> Callable[[str], bool]:
        """Return a predicate for the names of pages that may belong to the pages added so far.

        It also accepts an unlinked character sheet whose title stem is a prefix or an extension of a recorded
        stem, because that sheet may link back to a work or continue another sheet.
        """
        sorted_stems = sorted(self._title_stems)

        def is_child(name: str) -> bool:
            if name.lower() in self._linked_names:
                return True
            if not names.is_character_sheet(name):
                return False
            stem = names.get_title_stem(name)
            index = bisect_left(sorted_stems, stem)
            is_prefix = any(other.startswith(stem) for other in sorted_stems[index : index + 1])
            return is_prefix or any(stem[:length] in self._title_stems for length in range(len(stem)))

        return is_child
