"""Window tokenization, and the networks' outputs before and after saving."""

import numpy as np
import pytest
import torch

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.encoders import load_encoder
from tvtropes_baselines.modeling.storage import (
    create_network,
    load_network,
    read_weights,
    save_network,
    write_weights,
)
from tvtropes_baselines.recipes import make_settings

DOCUMENTS = [Document(["ann walks.", "tea " * 100], trope="gag"), Document(["bob sings home."])]


def create_untrained_network(recipe, model, **overrides):
    network, tokenizer = create_network(make_settings(recipe, "books", model=model, **overrides), False)
    return network.eval(), tokenizer


@pytest.mark.parametrize("recipe", ["electra", "electra-seq", "tagger", "han"])
def test_every_sentence_is_scored_independently_of_padding(recipe, encoder):
    network, _ = create_untrained_network(recipe, encoder())
    documents = [
        Document(["ann walks home " * (n % 30 + 1) for n in range(count)]) for count in (1, 2, 3, 120)
    ]
    batched = network.compute_logits(documents).sentences
    assert len(batched) == 126
    assert batched == pytest.approx(
        np.concatenate([network.compute_logits([d]).sentences for d in documents]), abs=1e-4
    )


def test_windows_contain_every_token_once_within_max_length(encoder):
    network, _ = create_untrained_network("tagger", encoder(), max_length=16, genres="append")
    document = Document(["tea " * count for count in range(40)], trope="the reveal", genres={"poetry": 1})
    windows, sentences = network.window_tokenizer.encode([document])
    assert max(len(window.ids) for window in windows) == 16
    token_ids = [[] for _ in sentences]
    for window in windows:
        for segment in window.segments:
            token_ids[segment.sentence] += window.ids[segment.start : segment.end]
    assert token_ids == [sentence.ids for sentence in sentences]


def test_separator_token_in_text_is_not_a_separator(encoder):
    network, tokenizer = create_untrained_network("electra-seq", encoder())
    [window] = network.window_tokenizer.encode([Document(["ann [SEP] bob", "tea"])]).windows
    assert [
        index for index, token in enumerate(window.ids) if token == tokenizer.sep_token_id
    ] == window.separators
    assert len(window.separators) == 2


@pytest.mark.parametrize("head", ["sequence", "pooled"])
def test_ssc_matches_unmodified_encoder(head, encoder):
    network, tokenizer = create_untrained_network("bert", encoder(), head=head)
    output = load_encoder(encoder())(**tokenizer("ann walks home.", return_tensors="pt"))
    expected = network.sentence_head(
        output.pooler_output if head == "pooled" else output.last_hidden_state[:, 0]
    )
    assert network.compute_logits([Document(["ann walks home."])]).sentences == pytest.approx(
        expected.item(), abs=1e-5
    )


@pytest.mark.parametrize(
    ("recipe", "family", "overrides"),
    [
        ("bert", "bert", {"head": "pooled"}),
        ("electra", "electra", {"head": "pooled"}),
        ("electra-seq", "electra", {}),
        ("tagger", "roberta", {}),
        ("modernbert", "modernbert", {}),
        ("bert", "xlnet", {"head": "pooled"}),
        ("tagger", "deberta-v2", {}),
        ("bert", "bert", {"quirk": "gamma"}),
        ("electra", "electra", {"quirk": "transposed"}),
    ],
)
def test_save_and_load_preserve_logits_and_attention(recipe, family, overrides, encoder, tmp_path):
    network, tokenizer = create_untrained_network(
        recipe, encoder(family, quirk=overrides.get("quirk")), head=overrides.get("head")
    )
    for parameter in network.parameters():  # initial biases and norms are equal, so a swap would go unnoticed
        parameter.data += 0.2 * torch.randn_like(parameter)
    save_network(network, tokenizer, tmp_path)
    loaded = load_network(tmp_path, network.settings, exact=True)
    assert loaded.compute_logits(DOCUMENTS).sentences == pytest.approx(
        network.compute_logits(DOCUMENTS).sentences, abs=1e-4
    )
    windows = network.window_tokenizer.encode(DOCUMENTS).windows
    torch.testing.assert_close(loaded.compute_cls_attention(windows), network.compute_cls_attention(windows))


def test_cls_attention_sums_to_one_and_excludes_padding(encoder):
    network, _ = create_untrained_network("electra", encoder("electra"))
    attention = network.compute_cls_attention(
        network.window_tokenizer.encode([Document(["ann", "bob walks home"])]).windows
    )
    assert attention.shape == (2, 2, 2, 5)
    assert network.encoder.config._attn_implementation == "sdpa"
    assert torch.allclose(attention[0, :, :, :3].sum(-1), torch.ones(2, 2))


@pytest.mark.parametrize("recipe", ["bert", "electra-seq", "tagger"])
def test_xlnet_input_order_matches_its_tokenizer(recipe, encoder):
    network, tokenizer = create_untrained_network(recipe, encoder("xlnet"))
    texts = ["ann walks home today.", "bob sings."]
    windows = network.window_tokenizer.encode([Document([text]) for text in texts]).windows
    segments, tokens = network.encode_batch(network.collate(windows))
    for row, text in enumerate(texts):
        inputs = tokenizer(text, return_tensors="pt", return_token_type_ids=True)
        output = load_encoder(encoder("xlnet"))(**inputs, output_attentions=True)
        states = output.last_hidden_state[0]
        expected = {"bert": states[-1], "electra-seq": states[-2], "tagger": states[:-1].mean(0)}[recipe]
        torch.testing.assert_close(segments[row], expected)
        torch.testing.assert_close(tokens[row, 1 : len(states)], states[:-1])
        attention = network.compute_cls_attention(windows)[row, -1, :, : len(states)]
        torch.testing.assert_close(attention, output.attentions[-1][0, :, -1].roll(1, -1))


def test_xlnet_run_without_cls_last_keeps_sep_first(encoder, tmp_path):
    network, tokenizer = create_untrained_network("bert", encoder("xlnet"))
    save_network(network, tokenizer, tmp_path)
    weights = read_weights(tmp_path / "weights.safetensors")
    write_weights(
        {name: t for name, t in weights.items() if name != "cls_last"}, tmp_path / "weights.safetensors"
    )
    ids = torch.tensor([tokenizer.convert_tokens_to_ids(["<sep>", "▁tea", "<cls>"])])
    expected = network.sentence_head(network.encoder(ids).last_hidden_state[:, 0]).item()
    logits = load_network(tmp_path, network.settings, exact=True).compute_logits([Document(["tea"])])
    assert logits.sentences == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["bert", "modernbert", "xlnet", "deberta-v2"])
def test_16_bit_logits_are_close_to_float32(family, dtype, encoder, tmp_path, monkeypatch):
    network, tokenizer = create_untrained_network("tagger", encoder(family))
    save_network(network, tokenizer, tmp_path)
    monkeypatch.setattr(devices, "get_fast_dtype", lambda _, is_mixed: dtype if is_mixed else torch.float32)
    fast, exact = (
        load_network(tmp_path, network.settings, exact).compute_logits(DOCUMENTS).sentences
        for exact in (False, True)
    )
    assert 1e-6 < np.abs(fast - exact).max() < 0.03
