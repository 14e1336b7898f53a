"""The baselines of `benchmarks.predict`: a run's weights in standard tools, with variants to tune over."""

import copy
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import tvtropes_baselines.modeling.onnx  # noqa: F401 (imports onnxruntime with its telemetry off)

# isort: split
import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from safetensors.torch import load_file
from tokenizers import Tokenizer

from tvtropes_baselines import runs
from tvtropes_baselines.modeling import devices
from tvtropes_baselines.modeling.calibration import CALIBRATION_FILE, PlattScaler

INPUT_NAMES = ["input_ids", "attention_mask"]


class BertForSequenceClassification(transformers.BertForSequenceClassification):
    """A classifier on [CLS] or, for a tagger, on the mean token state. Pipelines require this class name."""

    def forward(self, input_ids, attention_mask, token_type_ids=None):
        states = self.bert(input_ids, attention_mask).last_hidden_state
        mask = attention_mask[:, 1:, None]
        pooled = (states[:, 1:] * mask).sum(1) / mask.sum(1) if self.is_tagger else states[:, 0]
        return {"logits": self.classifier(pooled)}


def load_model(run: Path, attention: str) -> BertForSequenceClassification:
    """Load the encoder and the sentence head of `run`, with the `attention` implementation."""
    model = BertForSequenceClassification.from_pretrained(
        run / runs.ENCODER_DIRECTORY, num_labels=1, attn_implementation=attention
    )
    weights = load_file(run / runs.WEIGHTS_FILE)
    model.classifier.load_state_dict({name: weights[f"sentence_head.{name}"] for name in ("weight", "bias")})
    model.is_tagger = runs.read_settings(run)["kind"] == "tagger"
    return model.eval()


def build_baselines(run: Path, thread_count: int, loop_name: str) -> Iterator[tuple[str, dict, int]]:
    """Yield each baseline's name, its variants by name, and the number of sentences to tune them on."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(thread_count)
    tokenizer = Tokenizer.from_file(str(run / runs.ENCODER_DIRECTORY / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    scaler = PlattScaler(**runs.read_json(run / CALIBRATION_FILE)["sentences"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count

    def build_loops(graphs: dict[str, bytes], **kwargs) -> dict:
        sessions = {name: onnxruntime.InferenceSession(g, options, **kwargs) for name, g in graphs.items()}
        return {
            f"{name}, {max_tokens} tokens a batch": partial(
                run_onnx_loop, session, tokenizer, scaler, max_tokens
            )
            for name, session in sessions.items()
            for max_tokens in (256, 1024, 4096)
        }

    stock, unfused_norms = export_int8_models(load_model(run, "eager"))
    yield loop_name, build_loops(stock), 400
    # This project's only optimization that also applies to a batched loop.
    unfused = build_loops(unfused_norms, disabled_optimizers=["SkipLayerNormFusion"])
    yield f"{loop_name}, layer norms not fused", unfused, 400

    model = load_model(run, "sdpa")
    hub_tokenizer = transformers.AutoTokenizer.from_pretrained(run / runs.ENCODER_DIRECTORY)

    def build_pipelines(dtype: torch.dtype, sort: bool) -> dict:
        cast = copy.deepcopy(model).to(dtype)
        pipeline = transformers.pipeline("text-classification", cast, tokenizer=hub_tokenizer, device="cpu")
        return {
            f"{dtype}, {size} sentences a batch": partial(run_pipeline, pipeline, size, sort)
            for size in (1, 4, 16, 32)
        }

    yield "pipeline", build_pipelines(torch.float32, sort=False), 100
    fast_dtype = devices.get_fast_dtype(torch.device("cpu"))
    yield "pipeline, sorted, fastest type", build_pipelines(fast_dtype, sort=True), 200


def export_int8_models(model: BertForSequenceClassification) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Return int8 variants of `model`: with ONNX Runtime's recommended fusions, and with unfused norms."""
    example = torch.tensor([[1, 2, 3], [1, 2, 0]])
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        exported, optimised, int8 = (f"{directory}/{name}.onnx" for name in ("exported", "optimised", "int8"))
        axes = dict.fromkeys(INPUT_NAMES, {0: "batch", 1: "length"})  # noqa: RUF024
        inputs = (example, example.clamp(max=1))
        torch.onnx.export(model, inputs, exported, input_names=INPUT_NAMES, dynamic_axes=axes, dynamo=False)

        def quantize_model(attention: bool, norms: bool) -> bytes:
            fusions, config = FusionOptions("bert"), model.config
            fusions.enable_attention, fusions.enable_embed_layer_norm = attention, False
            fusions.enable_skip_layer_norm = fusions.enable_bias_skip_layer_norm = norms
            sizes = (config.num_attention_heads, config.hidden_size)
            optimize_model(exported, "bert", *sizes, fusions, opt_level=0).save_model_to_file(optimised)
            extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            quantize_dynamic(optimised, int8, per_channel=True, reduce_range=True, extra_options=extra)
            return Path(int8).read_bytes()

        return tuple(
            {
                "attention fused": quantize_model(True, norms),
                "attention not fused": quantize_model(False, norms),
            }
            for norms in (True, False)
        )


def run_onnx_loop(
    session, tokenizer: Tokenizer, scaler: PlattScaler, max_tokens: int, texts: list[str]
) -> np.ndarray:
    """Return the probability of each of `texts`, from length-sorted batches of at most `max_tokens`."""
    rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
    order, scores = sorted(range(len(rows)), key=lambda index: -len(rows[index])), np.empty(len(rows))
    start = 0
    while start < len(order):
        width = len(rows[order[start]])
        batch = order[start : (start := start + max(1, max_tokens // width))]
        ids = np.zeros((len(batch), width), np.int64)
        for target, index in zip(ids, batch, strict=True):
            target[: len(rows[index])] = rows[index]
        [logits] = session.run(None, {"input_ids": ids, "attention_mask": ids.clip(max=1)})
        scores[batch] = logits[:, 0]
    return scaler.to_probabilities(scores)


def run_pipeline(pipeline, batch_size: int, sort: bool, texts: list[str]) -> list[float]:
    """Return the score of each of `texts` from `pipeline`. With `sort`, batches are sorted by length."""
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]) * sort)
    rows = pipeline([texts[index] for index in order], batch_size=batch_size, truncation=True, max_length=512)
    return [row["score"] for _, row in sorted(zip(order, rows, strict=True))]
