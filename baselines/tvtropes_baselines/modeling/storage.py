"""Creation, saving and loading of neural networks.

A run stores its encoder in `encoder/`, in the transformers format, and all other parameters in
`weights.safetensors`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from tvtropes_baselines import runs
from tvtropes_baselines.modeling import devices, encoders
from tvtropes_baselines.modeling.han import HanNetwork, read_vectors
from tvtropes_baselines.modeling.network import SpoilerNetwork
from tvtropes_baselines.modeling.tokenization import TOKENIZER_FILE, read_tokenizer
from tvtropes_baselines.modeling.transformer import CLS_LAST, TransformerNetwork
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_baselines.runs import hub
from tvtropes_books import UserError


def create_network(settings: ModelSettings, tags_words: bool) -> tuple[SpoilerNetwork, Any]:
    """Create a network from pretrained weights, with new layers initialized from `settings.seed`.

    The pretrained weights come from the run `settings.start_from`, the file `settings.vectors` or the encoder
    `settings.model`. A HAN takes only the input embeddings of an encoder.

    Args:
        settings: The architecture and the source of its pretrained weights.
        tags_words: Add a head that scores each token. A HAN ignores this.

    Returns:
        The network, and the transformers tokenizer to pass to `save_network`, which is None for a HAN.

    Raises:
        UserError: The weights cannot be loaded, or the model is not a BERT-style encoder.
    """
    with devices.fork_seeded_rng(settings.seed):
        parent_run = hub.resolve_run(settings.start_from) if settings.start_from else None
        if parent_run and settings.kind == "han" and runs.read_settings(parent_run)["kind"] == "han":
            vectors = read_weights(parent_run / runs.WEIGHTS_FILE)["vectors.weight"]
            return HanNetwork(vectors, read_tokenizer(parent_run), settings), None
        if settings.vectors:
            vectors, tokenizer = read_vectors(Path(settings.vectors))
            return HanNetwork(vectors / vectors.std(), tokenizer, settings), None
        source = runs.get_encoder_directory(parent_run) if parent_run else settings.model
        encoder, hub_tokenizer = encoders.load_encoder(source), encoders.load_tokenizer(source)
        tokenizer = Tokenizer.from_str(hub_tokenizer.backend_tokenizer.to_str())
        special_ids = tokenizer.encode("").ids
        if encoder.config.is_encoder_decoder or len(special_ids) < 2:
            raise UserError(f"{source}: not an encoder like BERT, with start and end tokens.")
        if settings.kind == "han":
            vectors = encoder.get_input_embeddings().get_parameter("weight").detach()
            vectors = vectors - vectors.mean(dim=0)
            return HanNetwork(vectors / vectors.std(), tokenizer, settings), None
        encoders.keep_layers(encoder, settings.layers)
        encoders.freeze_lower_layers(encoder, settings.freeze)
        cls_last = special_ids[0] != special_ids[-1] == hub_tokenizer.cls_token_id
        return TransformerNetwork(encoder, tokenizer, settings, tags_words, cls_last), hub_tokenizer


def inherit_weights(network: SpoilerNetwork, parent_run: Path) -> None:
    """Copy the non-encoder weights of `parent_run` into `network`, wherever name and shape match.

    Do nothing if `parent_run` has a different model type.
    """
    if runs.read_settings(parent_run)["kind"] == network.settings.kind:
        shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
        weights = read_weights(parent_run / runs.WEIGHTS_FILE)
        matching = {name: tensor for name, tensor in weights.items() if shapes.get(name) == tensor.shape}
        network.load_state_dict(matching, strict=False)


def save_network(network: SpoilerNetwork, hub_tokenizer: Any, directory: Path) -> None:
    """Write `network` and its tokenizer into `directory`. `create_network` returns `hub_tokenizer`."""
    weights = {name: value for name, value in network.state_dict().items() if not name.startswith("encoder.")}
    write_weights(weights, directory / runs.WEIGHTS_FILE)
    if isinstance(network, TransformerNetwork):
        encoders.save_encoder(network.encoder, hub_tokenizer, directory / runs.ENCODER_DIRECTORY)
    else:
        network.window_tokenizer.tokenizer.save(str(directory / TOKENIZER_FILE), pretty=False)


@devices.fork_seeded_rng(0)  # initializing layers must not advance the caller's generator
def load_network(run: Path, settings: ModelSettings, exact: bool = False) -> SpoilerNetwork:
    """Load a saved network in evaluation mode, on a GPU if there is one.

    Args:
        run: The directory that `save_network` wrote.
        settings: The settings that the network was created with.
        exact: Load the encoder in float32, even if the device has a fast 16-bit type.

    Returns:
        The network.

    Raises:
        UserError: A file is unreadable, or a weight that `settings` requires is missing.
    """
    path, encoder_directory = run / runs.WEIGHTS_FILE, run / runs.ENCODER_DIRECTORY
    weights, device = read_weights(path), devices.get_best_device()
    if settings.kind == "han":
        network: SpoilerNetwork = HanNetwork(weights["vectors.weight"], read_tokenizer(run), settings)
    else:
        tokenizer, tags_words = read_tokenizer(encoder_directory), "word_head.weight" in weights
        encoder = encoders.load_encoder(encoder_directory, dtype=devices.get_fast_dtype(device, not exact))
        network = TransformerNetwork(encoder, tokenizer, settings, tags_words, CLS_LAST in weights)
    for name in network.load_state_dict(weights, strict=False).missing_keys:
        if not name.startswith("encoder."):
            raise UserError(f"{path}: does not match the run's settings ({name} is missing).")
    return network.to(device).eval()


def write_weights(weights: Mapping[str, torch.Tensor], path: Path) -> None:
    """Write `weights` to the safetensors file `path`.

    Each tensor is copied first, because the weights of a GRU are views of one buffer, which safetensors
    rejects.
    """
    save_file({name: tensor.to("cpu", copy=True).contiguous() for name, tensor in weights.items()}, path)


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Read the safetensors file `path` onto the CPU, and raise `UserError` if that fails."""
    with runs.report_unreadable(path):
        return load_file(path)
