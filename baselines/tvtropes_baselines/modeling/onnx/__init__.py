"""CPU inference for encoders with ONNX Runtime.

`tracing` exports and quantizes a network, `conversion` chooses between int8 and float32, `store` locates or
caches the converted model, and `session` runs it. Only the first two import torch.
"""

from tvtropes_baselines.modeling import enable_environment_flag

# ONNX Runtime sends telemetry over the network, unless this variable is set when it is imported.
with enable_environment_flag("ORT_DISABLE_TELEMETRY"):
    import onnxruntime  # noqa: F401
