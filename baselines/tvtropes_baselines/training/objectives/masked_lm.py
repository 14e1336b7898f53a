"""The masked language modelling objective of `pretrain`."""

from collections.abc import Sequence

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForMaskedLM, DataCollatorForLanguageModeling

from tvtropes_baselines import runs
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling import devices, encoders
from tvtropes_baselines.modeling.batching import Indices, pad_tokens, run_batches
from tvtropes_baselines.modeling.network import Batch
from tvtropes_baselines.modeling.tokenization import WindowTokenizer
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_baselines.runs import hub
from tvtropes_baselines.training.objectives.examples import ChunkDataset, drop_overflow_windows
from tvtropes_books import UserError

_IGNORE_INDEX = -100  # the label that transformers gives to tokens that are not masked


class MaskedLanguageModel(torch.nn.Module):
    """A pretrained encoder with BERT's masked-token loss.

    Args:
        settings: The encoder (`model`, or that of the run `start_from`), its frozen layers and input format.

    Raises:
        UserError: The encoder cannot be loaded, or its tokenizer has no mask token.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        run = settings.start_from
        source = runs.get_encoder_directory(hub.resolve_run(run)) if run else settings.model
        with devices.fork_seeded_rng(settings.seed):  # an encoder without an MLM head gets a random one
            self.model = encoders.load_encoder(source, AutoModelForMaskedLM)
        self.settings, self.tokenizer = settings, encoders.load_tokenizer(source)
        if self.tokenizer.mask_token_id is None:
            raise UserError(f"{source}: its tokenizer has no mask token.")
        encoders.freeze_lower_layers(self.model, settings.freeze)
        backend = Tokenizer.from_str(self.tokenizer.backend_tokenizer.to_str())
        max_length = min(settings.max_length, encoders.get_max_positions(self.model))
        self.window_tokenizer = WindowTokenizer(backend, settings, max_length)
        self.masker = DataCollatorForLanguageModeling(self.tokenizer)

    def collate(self, documents: Sequence[Document]) -> Batch:
        """Tokenize `documents` and mask random text tokens, adding their flat `positions` and `targets`."""
        windows = drop_overflow_windows(self.window_tokenizer.encode(documents).windows)
        batch = pad_tokens([window.ids for window in windows], 0)
        special_ids = torch.tensor([self.window_tokenizer.cls_id, self.window_tokenizer.sep_id])
        special_mask = (batch["attention_mask"] == 0) | torch.isin(batch["input_ids"], special_ids)
        batch["input_ids"], labels = self.masker.torch_mask_tokens(batch["input_ids"], special_mask)
        positions = (labels.flatten() != _IGNORE_INDEX).nonzero()[:, 0]
        return {**batch, "positions": positions, "targets": labels.flatten()[positions]}

    def forward(self, positions: torch.Tensor, targets: torch.Tensor, **inputs: torch.Tensor) -> torch.Tensor:
        """Return the mean cross-entropy of `targets`. Only `positions` are projected to the vocabulary."""
        output_layer = self.model.get_output_embeddings()
        with output_layer.register_forward_pre_hook(lambda _, states: states[0].flatten(0, 1)[positions]):
            logits = self.model(**inputs).logits.float()
        # A batch of a few short sentences can have no masked token.
        return torch.nn.functional.cross_entropy(logits, targets, reduction="sum") / max(1, len(targets))

    @torch.no_grad()
    def compute_validation_loss(self, examples: ChunkDataset) -> float:
        """Return the mean loss per masked token of `examples`, with the same masks at every call.

        Raises:
            UserError: No token was masked.
        """
        device, lengths = self.eval().model.device, examples.count_tokens(self.window_tokenizer)

        def score_batch(indices: Indices) -> tuple[float, int]:
            batch = self.collate([examples[index] for index in indices])
            return self(**devices.to_device(batch, device)).item(), len(batch["targets"])

        with devices.fork_seeded_rng(0), devices.autocast(device, self.settings.mixed_precision):
            results = [result for _, result in run_batches(lengths, device, score_batch)]
        if not (token_count := sum(count for _, count in results)):
            raise UserError("The validation text is too short: no token was masked, so it has no loss.")
        return sum(loss * count for loss, count in results) / token_count
