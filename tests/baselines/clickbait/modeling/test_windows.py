import numpy as np
import pytest

from tests.baselines.clickbait.support import REASON, TEXTS, make_tokenizer
from tvtropes_baselines.clickbait.modeling.windows import ArticleTokenizer
from tvtropes_baselines.modeling.encoders import load_tokenizer


@pytest.mark.parametrize("architecture", ["bert", "roberta", "xlnet", "deberta-v2"])
def test_windows_match_tokenizer_overflow(tiny_encoder, architecture):
    pretrained, text = load_tokenizer(tiny_encoder(architecture)), " ".join(TEXTS[:20])
    tokenizer = ArticleTokenizer(pretrained, 48, overlap=6)
    windows, offsets = tokenizer.encode_windows("Guess who", text)
    overflow = {"truncation": "only_second", "max_length": 48, "stride": 6, "return_overflowing_tokens": True}
    expected = pretrained("Guess who", text, **overflow).encodings
    assert len(windows) > 2
    for window, encoding in zip(windows, expected, strict=True):
        assert window.ids.tolist() == encoding.ids
        assert offsets[window.tokens, 1].tolist() == [encoding.offsets[index][1] for index in window.context]
        assert window.ids[tokenizer.get_no_answer_index(window)] == pretrained.cls_token_id
        assert window.type_ids[window.context].tolist() == [architecture != "roberta"] * len(window.tokens)
    assert not any(text[start:end].startswith(" ") for start, end in offsets)


def test_xlnet_special_tokens_come_last(tiny_encoder):
    tokenizer = load_tokenizer(tiny_encoder("xlnet"))
    (single,), (pair,) = (
        ArticleTokenizer(tokenizer, 64).encode_windows("Guess who", text)[0] for text in ("", REASON)
    )
    assert tokenizer.convert_ids_to_tokens(single.ids) == [*tokenizer.tokenize("Guess who"), "<sep>", "<cls>"]
    assert (single.type_ids[-2:].tolist(), pair.type_ids[-2:].tolist()) == ([0, 2], [1, 2])


@pytest.mark.parametrize("word_count", [0, 1, 9, 10, 11, 100])
def test_windows_cover_article_with_overlong_post(word_count):
    windows, offsets = ArticleTokenizer(make_tokenizer(), 24, overlap=128).encode_windows(
        "guess " * 99, "otter " * word_count
    )
    assert len(offsets) == word_count
    assert set(np.concatenate([window.tokens for window in windows])) == set(range(word_count))
    assert len(windows[0].ids) == min(24, 15 + word_count)
