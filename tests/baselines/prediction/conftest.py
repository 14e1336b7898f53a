import pytest
from click.testing import CliRunner

from tvtropes_books.cli import main


@pytest.fixture
def predict(tagger_run, tmp_path):
    """Run `predict` on `content`: from standard input, or from a file if a `name` is passed."""

    def invoke_predict(content, *options, name=None, run=tagger_run):
        data = content.encode() if isinstance(content, str) else content
        if name:
            (tmp_path / name).write_bytes(data)
        arguments = ["predict", run, *([tmp_path / name] if name else []), "--exact", *options]
        return CliRunner().invoke(main, list(map(str, arguments)), input=data, catch_exceptions=False)

    return invoke_predict
