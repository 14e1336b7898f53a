"""The three architectures on a pretrained encoder, which differ in how they pool a sentence's vector.

SSC (single sentence classification) takes the state at [CLS]. SeqSC (sequential sentence classification)
takes the state at the sentence's [SEP]. The tagger takes the mean over the sentence's tokens.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import PreTrainedModel

from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.encoders import get_max_positions
from tvtropes_baselines.modeling.network import Batch, SpoilerNetwork
from tvtropes_baselines.modeling.tokenization import Window, WindowTokenizer
from tvtropes_baselines.recipes import ModelSettings

CLS_LAST = "cls_last"
_BERT_LAYOUT_MODEL_TYPES = {"bert", "electra", "roberta", "xlm-roberta"}


class TransformerNetwork(SpoilerNetwork):
    """A pretrained encoder with the pooling that `settings.kind` and `settings.head` select.

    Args:
        encoder: The pretrained model, without a head.
        tokenizer: The tokenizer of `encoder`.
        settings: The architecture and the input format.
        tags_words: Add a head that scores each token.
        cls_last: Pass `text [SEP] [CLS]` to the encoder, as in XLNet's pretraining. This is saved with the
            weights, so that inference uses the same order as training.
    """

    def __init__(
        self,
        encoder: PreTrainedModel,
        tokenizer: Tokenizer,
        settings: ModelSettings,
        tags_words: bool,
        cls_last: bool = False,
    ) -> None:
        width, max_length = encoder.config.hidden_size, min(settings.max_length, get_max_positions(encoder))
        super().__init__(WindowTokenizer(tokenizer, settings, max_length, cls_last), width, tags_words)
        self.encoder = encoder
        self.register_buffer(CLS_LAST, torch.tensor(True) if cls_last else None)
        # ELECTRA and ModernBERT have no pretrained pooler, so they get a randomly initialized one.
        lacks_pooler = settings.head == "pooled" and getattr(encoder, "pooler", None) is None
        self.pooler = nn.Sequential(nn.Linear(width, width), nn.Tanh()) if lacks_pooler else None

    def encode_batch(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the pooled vector of each segment of `batch`, and the encoder's last hidden states."""
        output = self._run_encoder(batch)
        states = output.last_hidden_state
        if self.settings.kind == "seqsc":
            return states[batch["rows"], batch["separators"]], states
        if self.settings.kind == "tagger":
            return _compute_segment_means(states, batch), states
        if self.settings.head == "sequence":
            return states[:, 0], states
        return output.pooler_output if self.pooler is None else self.pooler(states[:, 0].float()), states

    @torch.inference_mode()
    def compute_cls_attention(self, windows: Sequence[Window]) -> torch.Tensor:
        """Return the attention weights from [CLS] in `windows`, as [window, layer, head, token].

        Padding has a weight of 0.
        """
        batch = devices.to_device(self.collate(windows), self.sentence_head.weight.device)
        self.encoder.set_attn_implementation("eager")  # the only implementation that returns its weights
        try:
            layers = self._run_encoder(batch, output_attentions=True).attentions
        finally:
            self.encoder.set_attn_implementation(self.encoder.get_correct_attn_implementation(None))
        return torch.stack([layer[:, :, 0] for layer in layers], dim=1).float().cpu()

    def _run_encoder(self, batch: Batch, **options: Any) -> Any:
        """Return the encoder's output for `batch`, always with [CLS] at position 0."""
        ids, mask = batch["input_ids"], batch["attention_mask"]
        if self.cls_last is not None:
            return _run_with_cls_last(self.encoder, ids, mask, **options)
        with self._skip_unused_tokens():
            return self.encoder(input_ids=ids, attention_mask=mask, **options)

    def _skip_unused_tokens(self) -> AbstractContextManager[Any]:
        """Return a context in which SSC runs the last layer's dense sublayers only on [CLS], to save time."""
        config = self.encoder.config
        if self.settings.kind != "ssc" or config.model_type not in _BERT_LAYOUT_MODEL_TYPES:
            return nullcontext()
        module = self.encoder.get_submodule(f"encoder.layer.{config.num_hidden_layers - 1}.attention.output")
        return module.register_forward_pre_hook(lambda _, inputs: tuple(states[:, :1] for states in inputs))


def _run_with_cls_last(encoder: nn.Module, ids: torch.Tensor, mask: torch.Tensor, **options: Any) -> Any:
    """Run `encoder` with [CLS] rotated to the end of each row of `ids`, and rotate the output back.

    [CLS] gets token type 2, as XLNet expects. Of the attention matrices, only the row of [CLS] is returned.
    """
    positions, lengths = torch.arange(ids.shape[1], device=ids.device), mask.sum(dim=1, keepdim=True)
    order, inverse = (torch.where(positions < lengths, (positions + n) % lengths, positions) for n in (1, -1))
    output = encoder(ids.gather(1, order), attention_mask=mask, token_type_ids=2 * (order == 0), **options)
    states = output.last_hidden_state
    output.last_hidden_state = states.gather(1, inverse[:, :, None].expand_as(states))
    if output.attentions:
        rows, columns = inverse[:, None, :1, None], inverse[:, None, None]
        output.attentions = [a.take_along_dim(rows, 2).take_along_dim(columns, 3) for a in output.attentions]
    return output


def _compute_segment_means(states: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the mean of `states` over each segment of `batch`, including its separator."""
    sums = states.float().cumsum(dim=1)
    rows, starts, separators = batch["rows"], batch["starts"], batch["separators"]
    return (sums[rows, separators] - sums[rows, starts - 1]) / (separators - starts + 1)[:, None]
