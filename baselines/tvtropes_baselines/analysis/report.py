"""Runs every analysis that applies to a run and a corpus, and writes the results as JSON and HTML."""

import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from tvtropes_baselines import runs
from tvtropes_baselines.analysis import entities, erasure
from tvtropes_baselines.analysis.mistakes import ERROR_CATEGORIES, MistakeCollector
from tvtropes_baselines.data.corpus import Corpus, open_corpus
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.evaluation import evaluator, published_results
from tvtropes_baselines.modeling.scorer import score_documents
from tvtropes_baselines.prediction.predictor import Predictor
from tvtropes_baselines.recipes import MODEL_TYPES
from tvtropes_baselines.runs import hub
from tvtropes_books import UserError
from tvtropes_books.io.atomic import write_atomically
from tvtropes_books.io.paths import check_output_path
from tvtropes_books.templates import render_template

FORMAT_VERSION = 1
_GENERATOR = "tvtropes-books analyze"
_REQUIRES_KNOWN = {"absent": "It requires the works' pages: pass the dataset directory as --known."}


def analyze(
    run: str | Path,
    data: str | Path | Corpus = "data",
    out: str | Path | None = None,
    *,
    split: str | None = None,
    limit: int | None = None,
    mistakes: int = 10,
    ner_model: str | None = entities.NER_MODEL,
    genres_file: Path | None = None,
    exact: bool = False,
    known: str | Path | None = None,
) -> dict[str, Any]:
    """Analyze what a detector's predictions depend on, and write a report as HTML and JSON.

    Sentences that occur in the run's training data are excluded, as in `evaluate`.

    Args:
        run: The directory of a finished run or an export, or `hf://owner/name`.
        data: The labelled corpus: a directory of splits, or one file.
        out: The HTML file, or a directory for `analysis.html`. The JSON file is written next to it. The
            default is the run directory, or the working directory for an `hf://` run. Only an earlier
            report is ever replaced.
        split: `"train"`, `"validation"`, `"test"` or `"all"`. The default is that of `evaluate`.
        limit: The maximum number of documents, which are sampled from the split.
        mistakes: The number of examples to quote in each category. With 0, the report has no corpus text.
        ner_model: The hub id or directory of a named-entity model. None omits the entity table.
        genres_file: The Goodreads genres file, if it is not in the directory of the reviews.
        exact: Whether to compute in float32 with torch, instead of int8 or 16 bits.
        known: A dataset directory in which to look up each work's page, to find untagged spoilers.

    Returns:
        The contents of the JSON file. Its sections are `erasure` (comprehensiveness and sufficiency),
            `entities`, `attention`, `mistakes` and `untagged`. A section that does not apply is
            `{"absent": reason}`.

    Raises:
        UserError: The run or the corpus cannot be loaded, or `out` is not writable or would replace a file
            that is not a report.

    Example:
        ```python
        from tvtropes_baselines.analysis import analyze

        report = analyze("runs/tagger", "data", ner_model=None)
        print(report["erasure"]["spoiler"]["lower_without_span"], report["mistakes"]["misses"]["count"])
        ```
    """
    run, html_path = hub.resolve_run(run), get_report_path(run, out)
    stored_settings = runs.read_settings(run, *MODEL_TYPES)
    corpus = open_corpus(data, genres_file)
    _check_report_path(html_path, [*corpus.files.values(), corpus.genres_file])
    evaluation_set = evaluator.build_evaluation_set([run], corpus, split, limit)
    documents = evaluation_set.unseen_documents
    predictor = Predictor.load(run, exact=exact).attach_retriever(known, evaluating=True)
    evaluator.check_work_coverage(predictor, evaluation_set)

    collector, cases = MistakeCollector(mistakes), list[erasure.ErasureCase]()
    for document, logits in score_documents(predictor.scorer, documents.iterate("Scoring")):
        collector.add_errors(document, predictions := predictor.decode_predictions(document, logits))
        collector.add_untagged_spoilers(predictor, document, logits)
        cases += erasure.find_erasure_cases(document, predictions, predictor.settings)
    reason = (
        "No sentence has exactly one partial span." if documents.has_spans else "The corpus has no spans."
    )
    span_sections = {name: {"absent": reason} for name in ("erasure", "entities")}
    report = {
        "format_version": FORMAT_VERSION,
        "generator": _GENERATOR,
        **evaluation_set.get_metadata(predictor.settings.trope, predictor.settings.kind),
        **documents.get_summary(),
        "has_spans": documents.has_spans,
        "threshold": round(predictor.threshold, 5),
        **(_analyze_spans(predictor, cases, ner_model, exact) if cases else span_sections),
        "attention": _analyze_attention(run, predictor, documents, exact),
        "mistakes": {category: collector.get_summary(category) for category in ERROR_CATEGORIES},
        "untagged": collector.get_summary("untagged") if predictor.retriever else _REQUIRES_KNOWN,
        "settings": runs.strip_absolute_paths(stored_settings),
    }
    _add_published_results(report, published_results.identify_test_set(corpus))
    helpers = {"split_at_spans": _split_at_spans, "get_bins": _get_histogram_bins}
    html = render_template("tvtropes_baselines", "analysis.html", report=report, **helpers)
    html_path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(html_path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
        runs.write_json(html_path.with_suffix(".json"), report)
    return report


def get_report_path(run: str | Path, out: str | Path | None) -> Path:
    """Return the path of the HTML file that `analyze` writes for the arguments `run` and `out`."""
    path = Path(out or ("" if hub.is_hub_uri(run) else run))
    if path.suffix.lower() not in (".html", ".htm", ".json") or path.is_dir():
        return path / "analysis.html"
    return path.with_suffix(".html") if path.suffix.lower() == ".json" else path


def _check_report_path(html_path: Path, inputs: list[Path | None]) -> None:
    """Raise `UserError` unless `html_path` and its JSON file are writable and replace at most a report."""
    ancestor = next(filter(Path.exists, html_path.absolute().parents))
    if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
        raise UserError(f"{ancestor} is not a writable directory. Choose another --out.")
    for path in filter(Path.exists, (html_path, html_path.with_suffix(".json"))):
        check_output_path(path, inputs)
        # A file of predictions or settings may quote the generator's name, but not in these contexts.
        signature = f"written by {_GENERATOR}\n</p>" if path == html_path else f'"generator": "{_GENERATOR}"'
        if not path.is_file() or signature not in path.read_text("utf-8", errors="replace"):
            raise UserError(f"{path} is not an analysis, and would be replaced. Choose another --out.")
        if path != html_path and runs.read_json(path).get("format_version", 0) > FORMAT_VERSION:
            raise UserError(
                f"{path} is from a newer release. Upgrade tvtropes-books, or choose another --out."
            )


def _add_published_results(report: dict[str, Any], test_set: str | None) -> None:
    """Add the key `paper` to each result: the paper's values if it analyzed `test_set`, or else None."""
    if "absent" not in report["erasure"]:
        report["erasure"]["paper"] = published_results.ERASURE if test_set == "books" else None
    for row in report["entities"].get("rows", ()):
        row["paper"] = published_results.ENTITIES[row["change"], row["top"]] if test_set == "books" else None
    for row in (rows := report["attention"].get("rows", ())):
        key = rows[0]["layer"] - row["layer"], row["class"]  # layers are counted from the last
        row["paper"] = published_results.ATTENTION[key] if test_set == "goodreads" else None


def _analyze_spans(
    predictor: Predictor, cases: list[erasure.ErasureCase], ner_model: str | None, exact: bool
) -> dict[str, Any]:
    """Return the sections `erasure` and `entities`. The latter is absent if `ner_model` cannot be loaded."""
    scores = erasure.score_erasures(predictor, cases)
    sections = {"erasure": erasure.summarize_erasures(cases, scores, predictor.calibration.sentences)}
    if not ner_model:
        return sections | {"entities": {"absent": "No named-entity model was requested."}}
    try:
        find_entities = entities.load_entity_recognizer(ner_model, exact)
    except UserError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        return sections | {"entities": {"absent": f"{cause}. Pass a named-entity model as --ner-model."}}
    original, _, span_only = scores[0]
    rows = entities.compute_entity_table(cases, span_only - original, find_entities)
    return sections | {"entities": {**runs.strip_absolute_paths({"model": ner_model}), "rows": rows}}


def _analyze_attention(
    run: Path, predictor: Predictor, documents: DocumentStore, exact: bool
) -> dict[str, Any]:
    """Return the section `attention`, which requires the torch weights of a transformer with genre tokens."""
    if predictor.settings.genres != "append":
        return {"absent": "The model was not trained with genres appended to its input (--genres append)."}
    if predictor.settings.kind not in ("ssc", "seqsc", "tagger"):
        return {"absent": f"A {predictor.settings.kind} model has no single [CLS] token."}
    if runs.is_export(run):
        return {"absent": "An export does not output attention weights. Analyze the original run."}
    from tvtropes_baselines.analysis.attention import compute_attention_table
    from tvtropes_baselines.modeling.storage import load_network

    network: Any = load_network(run, predictor.settings, exact)
    rows = compute_attention_table(network, documents.iterate("Computing attention"))
    return {"rows": rows} if rows else {"absent": "None of the documents has genres."}


def _split_at_spans(text: str, spans_by_class: Mapping[str, list[list[int]]]) -> list[tuple[str, str]]:
    """Split `text` at every span boundary, and pair each segment with the CSS classes that cover it."""
    spans = [(name, start, end) for name in spans_by_class for start, end in spans_by_class[name]]
    boundaries = sorted({0, len(text), *(offset for span in spans for offset in span[1:])})
    return [
        (text[left:right], " ".join(name for name, start, end in spans if start <= left < end))
        for left, right in pairwise(boundaries)
    ]


def _get_histogram_bins(section: Mapping[str, Any], key: str) -> list[tuple[float, float, int, int]]:
    """Return `(low, high, spoiler count, control count)` for the histogram `key` of the erasure `section`.

    The range is symmetric around zero, and is the smallest that covers ±0.2 and all non-empty bins.
    """
    edges = section["bin_edges"]
    bins = list(zip(edges[:-1], edges[1:], section["spoiler"][key], section["control"][key], strict=True))
    limit = max(0.2, *(max(-low, high) for low, high, spoiler, control in bins if spoiler or control))
    return [item for item in bins if -limit <= item[0] and item[1] <= limit]
