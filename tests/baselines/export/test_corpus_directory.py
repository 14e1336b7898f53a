"""The output directory of a corpus export, after a failure and when it overlaps the input."""

import shutil
import stat

import pytest

from tvtropes_baselines.data.corpus import open_corpus
from tvtropes_baselines.export import corpus as corpus_export
from tvtropes_baselines.export.corpus import export_corpus
from tvtropes_books import UserError, load
from tvtropes_books.build import SAMPLE, Settings, build


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    build([SAMPLE], directory, Settings(workers=1))
    return directory


def test_failed_export_leaves_no_directory(dataset, tmp_path, monkeypatch):
    def write_then_fail(path, _):
        path.write_text("partial")
        if path.stem == "test":
            raise KeyboardInterrupt

    monkeypatch.setitem(corpus_export.FORMATS, "bio", (".parquet", write_then_fail))
    with pytest.raises(KeyboardInterrupt):
        export_corpus(open_corpus(dataset), "bio", tmp_path / "exports/bio")
    assert not list(tmp_path.iterdir())


def test_input_reached_through_a_link_is_not_replaced(dataset, tmp_path):
    for name in ("corpus", "out"):
        (tmp_path / name).mkdir()
    input_path = shutil.copy(dataset / "test.parquet", tmp_path / "out/test.parquet")
    (tmp_path / "corpus/test.parquet").symlink_to(input_path)
    with pytest.raises(UserError, match="belongs to the input"):
        export_corpus(open_corpus(tmp_path / "corpus"), "bio", tmp_path / "out", overwrite=True)
    assert list(load(input_path)) == list(load(dataset / "test.parquet"))


def test_overwrite_preserves_permissions(dataset, tmp_path):
    (tmp_path / "test.parquet").touch(mode=0o600)
    export_corpus(open_corpus(dataset), "bio", tmp_path, overwrite=True)
    file_status = (tmp_path / "test.parquet").stat()
    assert (stat.S_IMODE(file_status.st_mode), file_status.st_size > 0) == (0o600, True)
