"""Export of a run for inference: the files that scoring needs and a model card, without any corpus text."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tvtropes_baselines import runs
from tvtropes_baselines.data.decontamination import SEEN_FILE
from tvtropes_baselines.evaluation import tables
from tvtropes_baselines.modeling.calibration import CALIBRATION_FILE
from tvtropes_baselines.modeling.loading import load_member_weights, load_settings
from tvtropes_baselines.modeling.onnx.session import METADATA_FILE, MODEL_FILE, OnnxMetadata
from tvtropes_baselines.modeling.onnx.store import open_onnx_model
from tvtropes_baselines.modeling.tokenization import TOKENIZER_FILE
from tvtropes_baselines.prediction.predictor import Predictor
from tvtropes_baselines.runs import hub, lifecycle, staging
from tvtropes_books import UserError
from tvtropes_books.io.paths import check_output_path
from tvtropes_books.templates import render_template


def export_run(run: str | Path, out: str | Path, overwrite: bool = False) -> None:
    """Atomically write an export of `run`, which is itself a run that `predict` and `evaluate` accept.

    Args:
        run: The directory of a finished detector, or `hf://owner/name`.
        out: The output directory.
        overwrite: Whether to replace an earlier export in `out`. A trained run is never replaced.

    Raises:
        UserError: The model cannot be exported, or `out` is occupied or overlaps `run`.
    """
    source, out = hub.resolve_run(run), Path(out)
    load_settings(source)  # rejects anything but a finished detector
    lifecycle.check_not_nested(source, out)
    check_output_path(out / runs.SETTINGS_FILE, [source / runs.MEMBERS_DIRECTORY])
    is_trained = (out / runs.SETTINGS_FILE).is_file() and not runs.is_export(out)
    if is_trained or (staging.get_staging_directory(out) / runs.CHECKPOINT_FILE).exists():
        raise UserError(f"{out} contains a run that is not an export. Choose another --out.")
    with lifecycle.stage_run_directory(out, overwrite) as stage:
        directory = stage(_build_export_settings(source))
        onnx_models = _copy_model(source, directory)
        shutil.copyfile(source / SEEN_FILE, directory / SEEN_FILE)  # lets `evaluate` exclude training text
        (directory / "README.md").write_text(render_model_card(directory, onnx_models), encoding="utf-8")


def _build_export_settings(run: Path) -> dict[str, Any]:
    """Return the settings of `run` without absolute paths, flagged as those of an export."""
    return {**runs.strip_absolute_paths(runs.read_settings(run)), "exported": True}


def _copy_model(run: Path, destination: Path) -> list[OnnxMetadata]:
    """Copy the model of `run` and its blend members, and return the metadata of each ONNX model copied.

    Files are copied to `destination` by name, so that no other file in the run directory can leak.
    """
    settings, onnx_models = load_settings(run), []
    if settings.kind == "han":
        raise UserError(
            f"{run}: a han model runs only in torch, so it cannot be exported. Use the run itself."
        )
    if settings.kind == "linear":
        shutil.copyfile(run / runs.WEIGHTS_FILE, destination / runs.WEIGHTS_FILE)
    elif settings.kind == "blend":
        for member in load_member_weights(run):
            (member_destination := destination / member.relative_to(run)).mkdir(parents=True)
            onnx_models += _copy_model(member, member_destination)
    else:
        with open_onnx_model(run, settings) as (onnx_directory, metadata):
            if not metadata.number_type:
                raise UserError(f"{run}: its encoder cannot be converted to ONNX ({metadata.failure}).")
            (destination / runs.ONNX_DIRECTORY).mkdir()
            for name in (MODEL_FILE, METADATA_FILE, TOKENIZER_FILE):
                shutil.copyfile(onnx_directory / name, destination / runs.ONNX_DIRECTORY / name)
        onnx_models.append(metadata)
    runs.write_json(destination / runs.SETTINGS_FILE, _build_export_settings(run))
    for name in (CALIBRATION_FILE, runs.METRICS_FILE):
        shutil.copyfile(run / name, destination / name)
    return onnx_models


def render_model_card(directory: Path, onnx_models: Sequence[OnnxMetadata]) -> str:
    """Load the export in `directory`, which verifies it, and return its Hugging Face model card."""
    metrics = runs.read_json(directory / runs.METRICS_FILE)
    lineage = list(_iter_lineage(runs.read_settings(directory)))
    return render_template(
        "tvtropes_baselines",
        "model_card.md",
        predictor=Predictor.load(directory),
        lineage=lineage,
        corpora={s["data"]["corpus"] for s in lineage} | {"table" for s in lineage if s.get("background")},
        metrics=metrics,
        scores=tables.format_scores(defaultdict(bool, metrics)),  # earlier releases stored fewer keys
        onnx_models=onnx_models,
    )


def _iter_lineage(settings: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield `settings`, and recursively those of the run's initialization, teacher and blend members."""
    yield settings
    for parent in (settings.get("earlier_run"), settings.get("teacher_run"), *settings.get("members", ())):
        yield from _iter_lineage(parent) if parent else ()
