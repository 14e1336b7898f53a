"""Jinja templates. Values in HTML templates are escaped automatically."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, select_autoescape


def render_template(package: str, name: str, /, **values: Any) -> str:
    """Render the template `name` with `values`.

    Args:
        package: The package whose `templates` directory is searched first. This directory is searched next.
        name: The template's file name.
        **values: The template variables. The filters `n` (thousands separators) and `percent_of` are defined.

    Returns:
        The rendered text.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("tvtropes_books")]),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["n"] = "{:,}".format
    environment.filters["percent_of"] = lambda count, total: f"{count / total:.1%}" if total else "–"
    return environment.get_template(name).render(**values)
