"""Directory replacement under termination, concurrency and invalid journals."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from tvtropes_books import UserError
from tvtropes_books.io.atomic import DirectoryReplacement, replace_directory

OLD_FILES = {"a": "old", "marker": "old", "obsolete": "old", "user": "user"}
NEW_FILES = {"a": "new", "b": "new", "marker": "new", "user": "user"}


class Killed(BaseException):
    pass


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}


def list_obsolete(_):
    return ["marker", "obsolete"]


def write_version(directory, files):
    with replace_directory(directory, ".state", "marker", list_obsolete) as staging_directory:
        for name in files.keys() - {"user"}:
            (staging_directory / name).write_text(files[name])


def create_old_version(directory):
    write_version(directory, OLD_FILES)
    (directory / "user").write_text("user")
    return directory


def inject_error(patch, error_class, is_failing):
    """Make each directory operation raise `error_class` if `is_failing` accepts its index."""
    indices = count()

    def wrap_operation(operation):
        def run_operation(*args, **kwargs):
            if is_failing(next(indices)):
                raise error_class
            return operation(*args, **kwargs)

        return run_operation

    for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
        patch.setattr(os, name, wrap_operation(getattr(os, name)))


def test_kill_at_any_operation_never_mixes_versions_and_is_recovered(tmp_path, monkeypatch):
    outcomes = []
    for kill_index in count():
        directory = create_old_version(tmp_path / str(kill_index))
        with monkeypatch.context() as patch:
            inject_error(patch, Killed, kill_index.__le__)  # later operations fail too, so no cleanup runs
            try:
                write_version(directory, NEW_FILES)
                break
            except Killed:
                pass
        files = read_files(directory)
        assert not {"old", "new"} <= set(files.values())
        assert "marker" not in files or files in (OLD_FILES, NEW_FILES)
        with DirectoryReplacement(directory, ".state", "marker", list_obsolete).lock():
            outcomes.append([OLD_FILES, NEW_FILES].index(read_files(directory)))
        assert not (directory / ".state").exists()
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


def test_keyboard_interrupt_during_the_renames_completes_them(tmp_path, monkeypatch):
    def replace_then_interrupt(source, target, replace=os.replace):
        replace(source, target)
        if target == tmp_path / "a":
            raise KeyboardInterrupt

    create_old_version(tmp_path)
    monkeypatch.setattr(os, "replace", replace_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_version(tmp_path, NEW_FILES)
    assert read_files(tmp_path) == NEW_FILES


def test_blocking_replacements_are_serialized(tmp_path):
    def increment_counter(_):
        replacement = DirectoryReplacement(tmp_path, ".state")
        with replacement.lock(blocking=True):
            (staging_directory := replacement.staging_directory).mkdir()
            (staging_directory / "counter").write_text(str(int((tmp_path / "counter").read_text()) + 1))
            replacement.commit()

    (tmp_path / "counter").write_text("0")
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(increment_counter, range(12)))
    assert read_files(tmp_path) == {"counter": "12"}


def test_journal_with_a_path_outside_the_directory_is_rejected(tmp_path):
    create_old_version(tmp_path)
    (tmp_path / "inner/.state/staging").mkdir(parents=True)
    (tmp_path / "inner/.state/clearing.json").write_text('[".."]')
    with pytest.raises(UserError, match="not a subdirectory"):
        write_version(tmp_path / "inner", NEW_FILES)
    assert read_files(tmp_path) == OLD_FILES
