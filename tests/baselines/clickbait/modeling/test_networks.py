import pytest
import torch

from tests.baselines.clickbait.support import FILLER, REASON
from tvtropes_baselines.clickbait.modeling.networks import SpanNetwork, TypeNetwork
from tvtropes_baselines.modeling import devices

POSTS = ["Guess who", "This is why the kettle broke"]


def make_random_network(network_class, model):
    torch.manual_seed(0)
    network = network_class(model, window=64).eval()
    torch.nn.init.normal_(network.head.weight, std=0.2)
    return network


@pytest.mark.parametrize(("architecture", "side"), [("xlnet", "left"), ("deberta-v2", "right")])
@torch.no_grad()
def test_right_padding_matches_native_padding(tiny_encoder, architecture, side):
    network = make_random_network(TypeNetwork, tiny_encoder(architecture))
    tokenizer = network.tokenizer
    assert tokenizer.pretrained.padding_side == side
    actual = network.compute_logits(
        **tokenizer.collate([tokenizer.encode_windows(post, FILLER[0])[0][0] for post in POSTS])
    )
    expected = network.compute_logits(
        **tokenizer.pretrained(POSTS, [FILLER[0]] * 2, padding=True, return_tensors="pt")
    )
    assert actual.numpy() == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize("network_class", [TypeNetwork, SpanNetwork])
@pytest.mark.parametrize("architecture", ["xlnet", "deberta-v2"])
def test_saved_network_scores_in_bfloat16(tiny_encoder, tmp_path, monkeypatch, architecture, network_class):
    network = make_random_network(network_class, tiny_encoder(architecture))
    network.save(tmp_path)
    (window,), _ = network.tokenizer.encode_windows(POSTS[0], REASON)
    with torch.no_grad():
        exact = network.compute_logits(**network.tokenizer.collate([window]))[0].numpy()
    monkeypatch.setattr(
        devices,
        "get_fast_dtype",
        lambda device, mixed_precision=True: torch.bfloat16 if mixed_precision else torch.float32,
    )
    (fast,) = network_class.load(tmp_path, window=64).predict_logits([window])
    assert 0 < abs(fast - exact).max() < 0.1
