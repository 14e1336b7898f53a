"""Loading, saving, pruning and freezing of pretrained encoders from the Hugging Face Hub or a directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from torch import nn
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase, logging

from tvtropes_baselines.modeling import enable_environment_flag
from tvtropes_books import UserError


def load_encoder(
    name: str | Path, auto_class: Any = AutoModel, dtype: torch.dtype = torch.float32, **options: Any
) -> PreTrainedModel:
    """Load a pretrained model, without executing any code from its repository.

    Args:
        name: A Hub model id or a local directory.
        auto_class: `AutoModel` for the encoder alone, or an `AutoModelFor...` class to add a head.
        dtype: The type of all parameters.
        **options: Further arguments for `from_pretrained`.

    Returns:
        The model. A head or pooler that the checkpoint lacks is randomly initialized.

    Raises:
        UserError: The model cannot be downloaded or loaded, or its checkpoint lacks encoder weights.
    """
    options |= {"dtype": dtype, "output_loading_info": True, "trust_remote_code": False}
    # For a repository with only pytorch_model.bin, transformers would ask the Hub to convert it, in a thread.
    with enable_environment_flag("DISABLE_SAFETENSORS_CONVERSION"), _report_load_errors(name):
        model, report = auto_class.from_pretrained(str(name), **options)
    for parameter in model.parameters():  # XLNet creates some in float32 regardless of `dtype`
        parameter.data = parameter.data.to(dtype)
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    if missing := [key for key in report["missing_keys"] if key.startswith(prefix) and "pooler" not in key]:
        raise UserError(f"{name}: its weights do not match its config.json ({min(missing)} is missing).")
    return cast(PreTrainedModel, model)


def load_tokenizer(name: str | Path) -> PreTrainedTokenizerBase:
    """Load a fast tokenizer that treats special tokens in its input, such as "[SEP]", as ordinary text.

    Args:
        name: A Hub model id or a local directory.

    Returns:
        The tokenizer.

    Raises:
        UserError: The model cannot be downloaded, or has no fast tokenizer.
    """
    with _report_load_errors(name):
        tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True, trust_remote_code=False)
    # Without tokenizer files, transformers creates a tokenizer whose vocabulary is only the special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) or not tokenizer.is_fast:
        raise UserError(f"{name}: has no tokenizer that the tokenizers library can run (tokenizer.json).")
    return cast(PreTrainedTokenizerBase, tokenizer)


def save_encoder(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, directory: Path) -> None:
    """Write `model` as safetensors and `tokenizer` into `directory`.

    Weights get their current names, not a checkpoint's legacy names such as `LayerNorm.gamma`.
    """
    with _silence_transformers():
        model.save_pretrained(directory, save_original_format=False)
        tokenizer.save_pretrained(directory)


def get_max_positions(model: PreTrainedModel) -> int:
    """Return the maximum sequence length of `model` in tokens, or 512 if its configuration sets none."""
    position_count: int = getattr(model.config, "max_position_embeddings", -1)
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding_index = getattr(embeddings, "padding_idx", None)
    reserved_count = 0 if padding_index is None else padding_index + 1  # RoBERTa's positions start after it
    return position_count - reserved_count if position_count > 0 else 512


def get_encoder_layers(model: PreTrainedModel) -> nn.ModuleList:
    """Return the transformer layers of `model`, lowest first. Empty if their weights are tied (ALBERT)."""
    stacks = (module for module in model.base_model.modules() if isinstance(module, nn.ModuleList))
    return next((stack for stack in stacks if len(stack) == model.config.num_hidden_layers), nn.ModuleList())


def keep_layers(model: PreTrainedModel, count: int | None) -> None:
    """Prune `model` in place to evenly spaced layers, from its first to its last.

    Args:
        model: The encoder, whose configuration is updated too.
        count: The number of layers to keep. None keeps all.

    Raises:
        UserError: `model` has fewer than `count` layers with separate weights.
    """
    if count is None:
        return
    layers = get_encoder_layers(model)
    if count > len(layers):
        raise UserError(f"Cannot keep {count} layers: the encoder has {len(layers)} with separate weights.")
    kept_indices = [index * (len(layers) - 1) // max(count - 1, 1) for index in range(count)]
    for index in sorted(set(range(len(layers))) - set(kept_indices), reverse=True):
        del layers[index]
    model.config.num_hidden_layers = count
    if layer_types := getattr(model.config, "layer_types", None):  # local or global attention in ModernBERT
        model.config.layer_types = [layer_types[index] for index in kept_indices]


def freeze_lower_layers(model: PreTrainedModel, count: int) -> None:
    """Disable gradients for the embeddings and the lowest layers, which saves 2/3 of their training cost.

    Args:
        model: The encoder.
        count: The number of layers. 0 freezes only the embeddings, and a negative number nothing.

    Raises:
        UserError: No trainable layer would remain.
    """
    if count < 0:
        return
    layers = get_encoder_layers(model)
    if count and count >= len(layers):
        raise UserError(f"Cannot freeze {count} layers: the encoder has {len(layers)} with separate weights.")
    for module in (getattr(model.base_model, "embeddings", model.get_input_embeddings()), *layers[:count]):
        cast(nn.Module, module).requires_grad_(False)


@contextmanager
def _report_load_errors(name: str | Path) -> Iterator[None]:
    """Silence transformers, and convert its errors about the model `name` to `UserError`."""
    try:
        with _silence_transformers():
            yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        if Path(name).exists():
            raise UserError(f"{name}: not a model directory that transformers can load ({cause})") from error
        if not isinstance(error, OSError | HFValidationError):
            raise UserError(f"{name}: transformers cannot load it for this task ({cause})") from error
        raise UserError(
            f"Cannot download the model {name}, and there is no directory of that name ({cause})\n"
            "Check the name and the connection. For a gated model, run `hf auth login`.\n"
            f"To work offline, run `hf download {name} --local-dir DIRECTORY` on a connected machine, "
            "copy the directory here and pass --model DIRECTORY."
        ) from error


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Suppress progress bars and warnings, such as the harmless table of unused pretraining weights."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
