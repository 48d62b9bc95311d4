"""Learning: heads from embeddings or images, and backbones from base classes."""

from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from ._convert import FilePath, Labels, as_embeddings, c_path, c_string, is_embeddings
from ._handle import Immutable, expect
from ._library import construct, lib, read_json
from ._options import Call
from .backbone import Backbone
from .calibrator import Calibrator
from .classifier import Classifier
from .dataset import Images, as_dataset, as_labelled
from .errors import MismatchError
from .prototypes import Prototypes
from .results import Evaluation


class Finetuner(Immutable):
    """A recipe: the option `method` or `objective` with its settings, and maybe a calibrator.

    Options given to a later call override the recipe's.
    """

    def __init__(self, *, calibrator: Calibrator | None = None, **options: Any) -> None:
        self._calibrator = calibrator
        self._options = options
        statistics = calibrator and expect(calibrator, Calibrator, "calibrator")._borrow()
        with statistics or nullcontext() as pointer, Call(options) as settings:
            self._adopt(construct(lib.finetuner_free, lib.finetuner_new, settings, pointer))

    def fit(
        self, support: Prototypes, unlabelled: ArrayLike | None = None, **options: Any
    ) -> Classifier:
        """Fits a head to a prototype set and, for the methods that use them, more embeddings."""
        expect(support, Prototypes, "support")
        rows = None if unlabelled is None else as_embeddings(unlabelled)
        if rows is not None and rows.shape[1] != support.width:
            raise MismatchError(
                f"the unlabelled embeddings are {rows.shape[1]} wide, not {support.width}"
            )
        extra = (None, 0) if rows is None else (rows.ctypes.data, len(rows))
        options = self._options | options
        with support._borrow() as pointer, Call(options) as settings:
            arguments = (self._pointer, pointer, *extra, settings)
            fitted = construct(lib.classifier_free, lib.finetuner_fit, *arguments)
        return Classifier._wrap(fitted, options)

    def fit_images(
        self,
        backbone: Backbone,
        images: Images,
        labels: Labels | None = None,
        groups: Labels | None = None,
        *,
        unlabelled: Images | None = None,
        **options: Any,
    ) -> Classifier:
        """Fits a head to images with labels, a labelled Dataset or a folder of class folders.

        The methods "transfer" and "transductive-finetune" tune a copy of the backbone too.
        """
        expect(backbone, Backbone, "backbone")
        options = self._options | options
        support = as_labelled(images, labels, groups, options)
        extra = None if unlabelled is None else as_dataset(unlabelled)
        datasets = (support._pointer, None if extra is None else extra._pointer)
        with Call(options) as settings:
            arguments = (self._pointer, backbone._pointer, *datasets, settings)
            fitted = construct(lib.classifier_free, lib.finetuner_fit_images, *arguments)
        return Classifier._wrap(fitted, backbone._options)

    def train(
        self,
        backbone: Backbone,
        images: Images,
        labels: Labels | None = None,
        *,
        validation: Images | None = None,
        folder: FilePath | None = None,
        **options: Any,
    ) -> Backbone:
        """Trains a copy of `backbone` by the option `objective`; "mae" needs no labels.

        `validation`, a labelled Dataset or a folder of other classes, picks the best weights.
        `folder` receives the log, the checkpoints and the result.
        """
        expect(backbone, Backbone, "backbone")
        options = self._options | options
        if options.get("objective") == "mae":
            data = as_dataset(images)
        else:
            data = as_labelled(images, labels, None, options)
        held_out = None if validation is None else as_labelled(validation, None, None, options)
        datasets = (data._pointer, None if held_out is None else held_out._pointer)
        output = None if folder is None else c_path(folder)
        with Call(options) as settings:
            arguments = (self._pointer, backbone._pointer, *datasets, output, settings)
            trained = construct(lib.backbone_free, lib.finetuner_train, *arguments)
        return Backbone._wrap(trained, backbone._options)

    def evaluate(
        self, data: Prototypes, methods: str | Iterable[str] | None = None, **options: Any
    ) -> dict[str, Evaluation]:
        """Measures each of `methods`, by default the recipe's, on the same splits of `data`.

        The splits are episodes if the option `ways` is set, otherwise grouped cross-validation.
        """
        if methods is not None and not isinstance(methods, str):
            methods = ",".join(methods)
        names = None if methods is None else c_string(methods)
        with expect(data, Prototypes, "data")._borrow() as pointer:
            with Call(self._options | options) as settings:
                reports = read_json(lib.finetuner_evaluate, self._pointer, pointer, names, settings)
        return {report["method"]: Evaluation._from_report(report) for report in reports}

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Finetuner, calibrator=self._calibrator, **self._options), ()


def as_backbone(backbone: Backbone | FilePath | None, options: dict[str, Any]) -> Backbone:
    return backbone if isinstance(backbone, Backbone) else Backbone(backbone, **options)


def as_calibrator(calibrator: Calibrator | FilePath | None) -> Calibrator | None:
    if calibrator is None or isinstance(calibrator, Calibrator):
        return calibrator
    return Calibrator.load(calibrator)


def evaluate(
    data: Prototypes | ArrayLike | Images,
    labels: Labels | None = None,
    groups: Labels | None = None,
    *,
    methods: str | Iterable[str] | None = None,
    backbone: Backbone | FilePath | None = None,
    calibrator: Calibrator | FilePath | None = None,
    **options: Any,
) -> dict[str, Evaluation]:
    """Measures methods on labelled images or embeddings, as `fewshot evaluate` does."""
    finetuner = Finetuner(calibrator=as_calibrator(calibrator), **options)
    if isinstance(data, Prototypes):
        examples = data
    elif is_embeddings(data):
        examples = prototypes_from(data, labels, groups, backbone, options)
    else:
        network = as_backbone(backbone, options)
        examples = Prototypes(network)
        examples.add_images(network, data, labels, groups, **options)
    return finetuner.evaluate(examples, methods)


def prototypes_from(
    embeddings: Any,
    labels: Labels | None,
    groups: Labels | None,
    backbone: Backbone | FilePath | None,
    options: dict[str, Any],
) -> Prototypes:
    """A set of embeddings that `backbone` made, or of external ones if it is None."""
    rows = as_embeddings(embeddings)
    if labels is None:
        raise ValueError("fitting embeddings requires y to be passed, but the target y is None")
    examples = Prototypes(rows.shape[1] if backbone is None else as_backbone(backbone, options))
    examples.add(rows, labels, groups)
    return examples
