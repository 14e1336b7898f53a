import io
import sys

import pytest


@pytest.fixture(params=["file", "stdin"])
def make_input(request, tmp_path, monkeypatch):
    """Return a function that offers content as a file with the given name, or on standard input."""

    def write_content(content, name):
        data = content.encode() if isinstance(content, str) else content
        if request.param == "stdin":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
            return "-"
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write_content
