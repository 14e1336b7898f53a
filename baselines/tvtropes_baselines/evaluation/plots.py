"""ROC and precision-recall curves."""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.metrics import PrecisionRecallDisplay, RocCurveDisplay

from tvtropes_baselines.modeling.calibration import Mask
from tvtropes_baselines.modeling.scorer import FloatArray


def save_curves(directory: Path, scores: FloatArray, labels: Mask, name: str, split: str) -> None:
    """Plot `scores` against `labels` in roc.png and pr.png, with the model's `name` in the legend."""
    curves = (
        ("roc", RocCurveDisplay, "ROC curve", "False positive rate", "True positive rate"),
        ("pr", PrecisionRecallDisplay, "Precision and recall", "Recall", "Precision"),
    )
    for stem, display, title, x_label, y_label in curves:
        figure = Figure(figsize=(5, 5))
        axes = figure.subplots(gridspec_kw={"left": 0.13, "right": 0.96, "top": 0.93})
        display.from_predictions(
            labels, scores, name=name, ax=axes, plot_chance_level=True, drop_intermediate=True
        )
        axes.set(title=f"{title}, {split} split", xlabel=x_label, ylabel=y_label)
        figure.savefig(directory / f"{stem}.png", dpi=120)
