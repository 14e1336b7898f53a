"""Loading of encoders from the Hub, whose downloads are stubbed with a local directory."""

import os
from pathlib import Path
from unittest.mock import Mock

import pytest
from transformers import AutoConfig, AutoModel, modeling_utils

from tvtropes_baselines.modeling.encoders import load_encoder
from tvtropes_books import UserError


def test_repository_with_only_pytorch_weights_starts_no_conversion(encoder, monkeypatch):
    directory, thread_class = Path(encoder("electra", quirk="transposed")), Mock()

    def get_cached_file(_, file_name, **options):
        return str(directory / file_name) if (directory / file_name).exists() else None

    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(modeling_utils, "cached_file", get_cached_file)
    monkeypatch.setattr(modeling_utils, "has_file", lambda *_, **__: False)
    monkeypatch.setattr(modeling_utils, "is_offline_mode", lambda: False)
    monkeypatch.setattr(modeling_utils, "Thread", thread_class)
    config = AutoConfig.from_pretrained(directory)

    assert load_encoder("example/electra", config=config).config.model_type == "electra"
    thread_class.assert_not_called()
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ

    AutoModel.from_pretrained("example/electra", config=config)  # the control, without `load_encoder`
    assert thread_class.call_args.kwargs["target"] is modeling_utils.auto_conversion


def test_unsupported_architecture_is_not_reported_as_download_failure():
    auto_class = Mock(**{"from_pretrained.side_effect": ValueError("Unrecognized class XLNetConfig")})
    with pytest.raises(UserError, match=r"cannot load it for this task .*XLNetConfig"):
        load_encoder("example/xlnet", auto_class)
