"""The whole job in one class, which follows scikit-learn's protocol without importing it."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._convert import (
    FilePath,
    Floats,
    Labels,
    as_embeddings,
    c_labels,
    c_path,
    from_c,
    is_embeddings,
    label_text,
)
from ._library import lib, read_json
from ._options import Progress
from .backbone import Backbone
from .calibrator import Calibrator
from .classifier import Classifier
from .dataset import Images, as_labelled
from .errors import MismatchError
from .finetuner import Finetuner, as_backbone, as_calibrator, prototypes_from
from .results import Predictions

PARAMETERS = ("method", "backbone", "calibrator", "progress")


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's exception in programs that do not use scikit-learn."""


def _sklearn_class(name: str, otherwise: type[Any]) -> Any:
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def _as_targets(y: Labels | None) -> NDArray[Any] | None:
    """Labels as a vector, or as an array without dimensions if one serves every image."""
    if y is None:
        return None
    is_iterator = isinstance(y, Iterable) and not hasattr(y, "__len__")
    targets = np.asarray(list(y) if is_iterator else y)
    if targets.ndim == 2 and targets.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()"
        warnings.warn(message, _sklearn_class("DataConversionWarning", UserWarning), stacklevel=3)
        return targets[:, 0]
    if targets.ndim > 1:
        raise ValueError(f"y should be a 1d array of labels, not of shape {targets.shape}")
    return targets


def _natural_values(texts: Iterable[str]) -> list[Any]:
    """Labels that come as text, from a file or from folders: integers if all of them are."""
    labels = list(texts)
    try:
        numbers = [int(label) for label in labels]
    except ValueError:
        return labels
    is_exact = [str(n) for n in numbers] == labels and all(abs(n) < 2**63 for n in numbers)
    return numbers if is_exact else labels


class FewShotClassifier:
    """Learns classes from a few labelled images, or from embeddings of any origin.

    Wherever X is taken, a matrix of numbers is embeddings, and anything else is images as
    `Dataset` takes them.

    Parameters:
        method: how the head is fitted; `fewshot.options()` lists the choices.
        backbone: a Backbone, a model folder or a hub name. None means DINOv2-small for images,
            and no backbone for embeddings.
        calibrator: a Calibrator or the path of one.
        progress: None shows tqdm bars for long calls on a terminal, True always and False never.
            A function is called with (stage, done, total, detail), and may raise to cancel.
        **options: any other option of the library, such as `precision`, `threads` or `seed`.

    Attributes:
        classes_: the sorted labels, one for each column of `predict_proba`.
        classifier_: the fitted `Classifier`.
        n_features_in_: the width of the embeddings.
    """

    classes_: NDArray[Any]
    classifier_: Classifier
    n_features_in_: int

    def __init__(
        self,
        method: str = "auto",
        *,
        backbone: Backbone | FilePath | None = None,
        calibrator: Calibrator | FilePath | None = None,
        progress: Progress = None,
        **options: Any,
    ) -> None:
        self.method = method
        self.backbone = backbone
        self.calibrator = calibrator
        self.progress = progress
        self._options = options

    def fit(
        self,
        X: Images | ArrayLike,
        y: Labels | None = None,
        *,
        groups: Labels | None = None,
        unlabelled: Images | ArrayLike | None = None,
    ) -> "FewShotClassifier":
        """Learns from X and its labels y, or from the path of a folder of class folders."""
        targets = _as_targets(y)
        options = {**self._options, "method": self.method, "progress": self.progress}
        finetuner = Finetuner(calibrator=as_calibrator(self.calibrator), **options)
        if is_embeddings(X):
            support = prototypes_from(X, targets, groups, self.backbone, options)
            classifier = finetuner.fit(support, unlabelled)
        else:
            images = as_labelled(X, targets, groups, options)
            backbone = as_backbone(self.backbone, options)
            classifier = finetuner.fit_images(backbone, images, unlabelled=unlabelled)
        return self._adopt(classifier, targets)

    def partial_fit(
        self,
        X: Images | ArrayLike,
        y: Labels | None = None,
        classes: Labels | None = None,
        *,
        groups: Labels | None = None,
    ) -> "FewShotClassifier":
        """Adds examples, of old or new classes, and refits as if all had come at once.

        `classes` is never needed. It gives columns to classes that have no examples yet.
        """
        announced = _as_targets(classes)
        if not self.__sklearn_is_fitted__():
            self.fit(X, y, groups=groups)
            return self._adopt(self.classifier_, self.classes_, announced)
        targets = _as_targets(y)
        classifier = self.classifier_.clone()
        if self._is_embeddings(X):
            if targets is None:
                raise ValueError("embeddings need their labels: pass y")
            support = classifier.prototypes
            support.add(self._checked(X), targets, groups)
            classifier.refit(support, **self._call_options())
        else:
            classifier.add_images(X, targets, groups, **self._call_options())
        return self._adopt(classifier, self.classes_, targets, announced)

    def _adopt(self, classifier: Classifier, *known: NDArray[Any] | None) -> "FewShotClassifier":
        """Pairs the library's labels, which are text, with the values that they were given as."""
        values = dict(zip(classifier.classes, _natural_values(classifier.classes), strict=True))
        for labels in reversed(known):
            if labels is not None:
                values |= {label_text(label): label for label in set(labels.ravel().tolist())}
        if any(isinstance(value, str) for value in values.values()):
            values = {text: text for text in values}
        self.classes_ = np.unique(list(values.values()))
        self._columns = np.searchsorted(self.classes_, [values[c] for c in classifier.classes])
        self.classifier_ = classifier
        self.n_features_in_ = classifier.width
        return self

    def _call_options(self) -> dict[str, Any]:
        options = {name: self._options.get(name) for name in ("threads", "skip_broken")}
        return {**options, "progress": self.progress}

    def _fitted(self) -> Classifier:
        if not self.__sklearn_is_fitted__():
            error = _sklearn_class("NotFittedError", NotFittedError)
            raise error("this FewShotClassifier is not fitted yet: call fit or load first")
        return self.classifier_

    def _is_embeddings(self, X: Any) -> bool:
        """No backbone makes uint8 embeddings, so with one such a matrix is a grey image."""
        may_be_grey = getattr(X, "dtype", None) == np.uint8
        return is_embeddings(X) and not (may_be_grey and self.classifier_.identity)

    def _checked(self, X: ArrayLike) -> Floats:
        rows = as_embeddings(X)
        if rows.shape[1] != self.n_features_in_:
            raise MismatchError(
                f"X has {rows.shape[1]} features, but FewShotClassifier is expecting "
                f"{self.n_features_in_} features as input"
            )
        return rows

    def predict_details(self, X: Images | ArrayLike, **options: Any) -> Predictions:
        """Everything about each answer: `novelty`, `unknown` and the nearest example too."""
        classifier = self._fitted()
        options = self._call_options() | options
        if self._is_embeddings(X):
            return classifier.predict_embeddings(self._checked(X), **options)
        return classifier.predict(X, **options)

    def predict(self, X: Images | ArrayLike) -> NDArray[Any]:
        """The best class for each image. A broken image is an error, since it has no answer."""
        best = self.predict_details(X, skip_broken=None).class_index
        return self.classes_[self._columns[best]]

    def predict_proba(self, X: Images | ArrayLike) -> Floats:
        """images x classes probabilities, in the order of `classes_`."""
        answers = self.predict_details(X, skip_broken=None)
        probabilities = np.zeros((len(answers), len(self.classes_)), np.float32)
        probabilities[:, self._columns] = answers.probabilities
        return probabilities

    def score(
        self, X: Images | ArrayLike, y: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The accuracy on X and its labels y, or on a folder of class folders."""
        if y is None:
            X = as_labelled(X, None, None, self._call_options())
            y = X.labels
        answers = self.predict_details(X, skip_broken=None).labels
        truth = c_labels(_as_targets(y), len(answers), "labels")
        hits = [answer == from_c(label) for answer, label in zip(answers, truth, strict=True)]
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(hits, weights=weights))

    def save(self, path: FilePath, *, bundle: bool = False) -> None:
        """Writes the file that `fewshot fit` writes; `bundle` puts the backbone inside."""
        self._fitted().save(path, bundle=bundle or self._options.get("bundle"))

    @classmethod
    def load(
        cls, path: FilePath, *, text_labels: bool = False, **options: Any
    ) -> "FewShotClassifier":
        """Reads a classifier. If all its labels are integers they become so, unless `text_labels`.

        The option `backbone` says where the same weights are found now.
        """
        classifier = Classifier.load(path, **options)
        method = read_json(lib.describe_file, c_path(path))["method"]
        labels = np.array(classifier.classes) if text_labels else None
        return cls(**{"method": method, **options})._adopt(classifier, labels)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor."""
        return {name: getattr(self, name) for name in PARAMETERS} | self._options

    def set_params(self, **parameters: Any) -> "FewShotClassifier":
        """Changes arguments of the constructor, for the next `fit`."""
        for name, value in parameters.items():
            if name in PARAMETERS:
                setattr(self, name, value)
            else:
                self._options = {**self._options, name: value}
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}" for name, value in self.get_params().items() if value is not None
        )
        return f"FewShotClassifier({', '.join(given)})"
