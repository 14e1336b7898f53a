import pytest

from tvtropes_baselines.modeling.han import read_vectors
from tvtropes_books import UserError


def test_vector_lookup_uses_treebank_tokenization(tmp_path):
    (path := tmp_path / "glove.txt").write_text(
        "did 1 0\r\nn't 0 1\r\n\r\n. . . 2 2\r\n", encoding="utf-8-sig"
    )
    table, tokenizer = read_vectors(path)
    ids = tokenizer.encode("Didn’t you", add_special_tokens=False).ids
    assert table[ids].tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("line", ["tea 1", "tea 1 x", "tea 1 nan"])
def test_malformed_vector_error_names_line_number(line, tmp_path):
    (path := tmp_path / "glove.txt").write_text(f"ann 1 2\n{line}\n")
    with pytest.raises(UserError, match="line 2: not a word followed by 2 numbers"):
        read_vectors(path)
