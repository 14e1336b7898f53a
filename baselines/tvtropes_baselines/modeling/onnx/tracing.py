"""Export of a network as an ONNX model that takes one window, and its quantization to int8."""

import logging
import warnings
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.quant_utils import add_pre_process_metadata
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from torch import nn

from tvtropes_baselines.data.document import Document
from tvtropes_baselines.modeling.transformer import TransformerNetwork

_OPSET_VERSION = 17
# Input and output names are stored in model.onnx. The output "pieces" has the segment logits.
_SEGMENT_AXES, _TOKEN_AXES = {0: "count"}, {1: "length"}
_INPUT_AXES = {"input_ids": _TOKEN_AXES, **dict.fromkeys(["rows", "starts", "separators"], _SEGMENT_AXES)}
_INPUT_NAMES = [*_INPUT_AXES, "genres"]


class _SingleWindowWrapper(nn.Module):
    """An adapter that gives `network` the positional inputs and tuple output that the exporter requires."""

    def __init__(self, network: TransformerNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Score one unpadded window, whose `inputs` are in the order of `_INPUT_NAMES`."""
        batch = dict(zip(_INPUT_NAMES, inputs, strict=True))
        outputs = self.network(batch | {"attention_mask": torch.ones_like(batch["input_ids"])})
        return tuple(output for output in outputs if output is not None)


def write_float32(network: TransformerNetwork, path: Path) -> None:
    """Trace `network`, fuse its operators, and write the model to `path`.

    This switches `network` to eager attention, the form that ONNX Runtime's optimizer can fuse.
    """
    network.encoder.set_attn_implementation("eager")
    windows = network.window_tokenizer.encode([Document(["It rains.", "So it does."])]).windows
    example = network.collate(windows[:1])
    output_axes = {"pieces": _SEGMENT_AXES} | ({} if network.word_head is None else {"tokens": _TOKEN_AXES})
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _SingleWindowWrapper(network).eval(),
            tuple(example[name] for name in _INPUT_NAMES),
            str(path),
            input_names=_INPUT_NAMES,
            output_names=list(output_axes),
            dynamic_axes=_INPUT_AXES | output_axes,
            opset_version=_OPSET_VERSION,
            dynamo=False,  # tracing is 20 times faster
            # Let ONNX Runtime reject an unknown operator. The exporter would print the entire graph.
            operator_export_type=torch.onnx.OperatorExportTypes.ONNX_FALLTHROUGH,
        )
    fusions, config = FusionOptions("bert"), network.encoder.config
    fusions.disable_attention_mask()
    # These fused kernels are slower than the separate operators, and the last prevents int8 embeddings.
    fusions.enable_skip_layer_norm = fusions.enable_bias_skip_layer_norm = False
    fusions.enable_embed_layer_norm = False
    sizes = config.num_attention_heads, config.hidden_size
    graph = optimize_model(str(path), "bert", *sizes, fusions, opt_level=0)
    graph.topological_sort()
    graph.model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    add_pre_process_metadata(graph.model)
    onnx.save(graph.model, path)


def write_int8(float32_path: Path, int8_path: Path) -> None:
    """Quantize the matrices and embeddings of the model at `float32_path`, and write it to `int8_path`.

    The classification heads are small, and stay in float32.
    """
    head_names = [node.name for node in onnx.load(float32_path).graph.node if "_head/" in node.name]
    # The quantizer calls `logging.info`, which permanently configures a root logger that has no handler.
    logging.root.addHandler(null_handler := logging.NullHandler())
    try:
        quantize_dynamic(
            float32_path,
            int8_path,
            op_types_to_quantize=["Attention", "Gather", "MatMul"],
            nodes_to_exclude=head_names,
            per_channel=True,
            reduce_range=True,  # with all eight bits, sums overflow on a CPU without VNNI
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    finally:
        logging.root.removeHandler(null_handler)
