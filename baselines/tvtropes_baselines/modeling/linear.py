"""The linear baseline: logistic regression on TF-IDF of hashed word unigrams and bigrams."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from tvtropes_baselines import runs
from tvtropes_baselines.data.document import Document
from tvtropes_baselines.data.genres import compute_genre_vector, format_genre_list
from tvtropes_baselines.data.store import DocumentStore
from tvtropes_baselines.modeling.scorer import FloatArray, Logits, batch_documents
from tvtropes_baselines.recipes import ModelSettings
from tvtropes_books import UserError

MAX_SENTENCES = 1_000_000  # keeps training within seconds and 4 GB
_C_VALUES = (0.3, 1.0, 3.0)
_MULTI_INSTANCE_ROUNDS = 2
_HASHING = {"n_features": 2**22, "norm": None}
_NGRAM_VECTORIZER = HashingVectorizer(ngram_range=(1, 2), alternate_sign=False, **_HASHING)
_TROPE_VECTORIZER = HashingVectorizer(analyzer=lambda name: [f"trope={name}"] if name else [], **_HASHING)


@dataclass
class LinearModel:
    """A trained linear classifier of sentences. The names of the arrays are keys of `weights.safetensors`.

    Attributes:
        settings: The run's settings, which select the trope and genre features.
        columns: The hashes of the terms that occur in at least two training sentences.
        idf: The inverse document frequency of each of `columns`.
        weights: The coefficient of each of `columns`, followed by those of the genre vector.
        bias: The intercept, as an array of one element.
    """

    settings: ModelSettings
    columns: np.ndarray
    idf: FloatArray
    weights: FloatArray
    bias: FloatArray

    @classmethod
    def fit(cls, settings: ModelSettings, train: DocumentStore, validation: DocumentStore) -> Self:
        """Train one classifier for each regularization strength, and keep the best.

        If `train` has only review-level labels, training is multi-instance: the classifier is refitted with
        the highest-scoring sentence of each positive review as its only positive example.

        Args:
            settings: The features to use, and the seed.
            train: The training documents.
            validation: The documents whose ROC AUC selects the regularization strength.

        Returns:
            The model.

        Raises:
            UserError: No term occurs in two training sentences.
        """
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import roc_auc_score

        (counts, genres), labels = _vectorize_documents(settings, train), train.labels
        columns = np.flatnonzero(np.bincount(counts.indices) >= 2)
        if not len(columns):
            raise UserError("No word occurs in two training sentences, so there are no TF-IDF features.")
        idf = TfidfTransformer().fit(counts[:, columns]).idf_
        model = cls(settings, columns, idf, np.empty(0), np.empty(0))
        features = model._compute_features(counts, genres)
        validation_features = model._compute_features(*_vectorize_documents(settings, validation))

        def fit_classifier(c: float) -> Any:
            classifier = LogisticRegression(C=c, solver="liblinear", dual=True, random_state=settings.seed)
            classifier.fit(features, labels)
            for _ in range(_MULTI_INSTANCE_ROUNDS if train.by_review else 0):
                scores = classifier.decision_function(features)
                is_maximum = scores == np.repeat(train.max_pool_by_document(scores), train.sentence_counts)
                classifier.fit(features[~labels | is_maximum], labels[~labels | is_maximum])
            return classifier

        def compute_roc_auc(classifier: Any) -> float:
            scores = validation.max_pool_by_document(classifier.decision_function(validation_features))
            return float(roc_auc_score(validation.annotated_labels, scores))

        best = max(map(fit_classifier, _C_VALUES), key=compute_roc_auc)
        model.weights, model.bias = best.coef_[0], best.intercept_
        return model

    def compute_logits(self, documents: Sequence[Document]) -> Logits:
        """Score each sentence of `documents` independently. There are no word logits."""
        features = self._compute_features(*_vectorize_documents(self.settings, documents))
        return Logits(features @ self.weights + self.bias, [])

    def save(self, directory: Path) -> None:
        """Write the model's arrays to `weights.safetensors` in `directory`."""
        arrays = {name: value for name, value in vars(self).items() if name != "settings"}
        save_file(arrays, directory / runs.WEIGHTS_FILE)

    @classmethod
    def load(cls, directory: Path, settings: ModelSettings) -> Self:
        """Load the model that `save` wrote into `directory`, and raise `UserError` if that fails."""
        with runs.report_unreadable(directory / runs.WEIGHTS_FILE) as path:
            return cls(settings, **load_file(path))

    def _compute_features(self, counts: Any, genres: Any) -> Any:
        """Return a sparse matrix of the sublinear TF-IDF of the term `counts`, followed by `genres`."""
        tfidf = TfidfTransformer(sublinear_tf=True)
        tfidf.idf_ = self.idf
        return sparse.hstack([tfidf.transform(counts[:, self.columns], copy=False), genres], format="csr")


def _vectorize_documents(settings: ModelSettings, documents: Iterable[Document]) -> tuple[Any, Any]:
    """Return two sparse matrices with a row for each sentence: hashed term counts and genre vectors.

    If `settings` enables them, the trope name and the genre list are added to the sentence's text, and the
    complete trope name is one more term. The genre matrix has no columns unless `genres` is "vector".
    """
    counts, genres = [], []
    for batch in batch_documents(documents):
        texts, tropes, vectors = [], [], []
        for document in batch:
            trope = document.trope.casefold() if settings.trope else ""
            genre_list = format_genre_list(document.genres) if settings.genres == "append" else ""
            vector = compute_genre_vector(document.genres) if settings.genres == "vector" else []
            texts += [f"{trope} {sentence} {genre_list}" for sentence in document.sentences]
            tropes += [trope] * len(document.sentences)
            vectors += [vector] * len(document.sentences)
        ngrams = _NGRAM_VECTORIZER.transform(texts)
        counts.append(ngrams + abs(_TROPE_VECTORIZER.transform(tropes)) if settings.trope else ngrams)
        genres.append(sparse.csr_matrix(vectors))
    return sparse.vstack(counts, format="csr"), sparse.vstack(genres, format="csr")
