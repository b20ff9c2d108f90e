"""A bundle that is loaded and ready to answer."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.runtime import CUDA, Outputs, Session, open_session
from curvelens.models.errors import ImageError, InputError
from curvelens.models.hardware import Device
from curvelens.models.images.decode import Pixels, is_tiny, load_pixels
from curvelens.models.images.sources import ImageSource
from curvelens.serving.batching import BATCH_SIZE
from curvelens.serving.results import Classification, Embedding, Failure, ModelInfo, Notice, unread_pages
from curvelens.serving.smears.quality import NO_COLOUR, is_grey
from curvelens.serving.smears.reader import FieldReader

_BATCH_ON_A_GPU = 128
_TINY_BYTES, _SMALL_BYTES, _SMALL_SIDE = 100_000, 1_000_000, 64


class _Input(NamedTuple):
    name: str
    pixels: Pixels
    warnings: list[Notice]


def _decoded(source: ImageSource, size: tuple[int, int]) -> _Input:
    data = source.read()
    return _Input(source.name, load_pixels(data, size), unread_pages(data))


def _raw(source: ImageSource, size: tuple[int, int]) -> _Input:
    return _Input(source.name, np.frombuffer(source.read(), np.uint8).reshape(*size, 3), [])


class Model:
    """One that borrows its backbone loads its encoder at first use, which may take a download."""

    def __init__(self, bundle: Bundle, device: Device = "auto", backbones: Backbones | None = None) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.kernel = self.manifest.build_kernel()
        self._device, self._backbones = device, backbones
        self._session: Session | None = None
        self._loading = threading.Lock()
        if not self.manifest.backbone:
            self.load()

    @property
    def is_loaded(self) -> bool:
        return self._session is not None or self.manifest.encoder is None

    @property
    def batch_size(self) -> int:
        """On a CPU a transformer gains nothing from a batch, so even a few photos are spread over the threads."""
        if self._session and self._session.provider == CUDA:
            return _BATCH_ON_A_GPU
        return 1 if self.manifest.backbone else BATCH_SIZE

    def is_quick(self, sources: Sequence[ImageSource]) -> bool:
        """One tiny image for a small net."""
        only, *others = sources
        return self._is_small and not others and only.size <= _TINY_BYTES and is_tiny(only.read())

    @cached_property
    def _is_small(self) -> bool:
        few_pixels = max(self.manifest.input_size) <= _SMALL_SIDE
        return few_pixels and self.encoder.provider != CUDA and self.encoder.path.stat().st_size <= _SMALL_BYTES

    @property
    def needs_download(self) -> bool:
        return not self.is_loaded and not (self._backbones and self._backbones.is_assembled(self.bundle))

    def load(self) -> None:
        with self._loading:
            if self._session is None and (files := self.manifest.encoder):
                whole = self._backbones.assembled(self.bundle) if self._backbones else self.bundle
                self._session = open_session(whole, files, self._device)

    @cached_property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """For one image."""
        if not (files := self.manifest.encoder):
            return {}
        with np.load(self.bundle.path(files.reference)) as reference:
            return {
                name.removeprefix("float."): each.shape[1:]
                for name, each in reference.items()
                if name.startswith("float.")
            }

    @cached_property
    def dimensions(self) -> int:
        if self.output_shapes:
            return self.output_shapes["embedding"][0]
        return len(self.place_attributes([dict.fromkeys(self.attribute_names, 1.0)])[0])

    @property
    def info(self) -> ModelInfo:
        session, files = self._session, self.manifest.encoder
        return ModelInfo(
            name=self.bundle.name,
            hash=self.bundle.hash,
            graph=str(session.path) if session else None,
            precision=session.precision if session else None,
            provider=session.provider if session else None,
            reads_images=files is not None,
            reads_smears=self.manifest.smear is not None,
            **self.manifest.model_dump(include=set(ModelInfo.model_fields)),
        )

    @cached_property
    def field_reader(self) -> FieldReader:
        if (smear := self.manifest.smear) is None:
            raise InputError(f"The model {self.bundle.name} has no cell finder, so it cannot read smears.")
        encoder = open_session(self.bundle, smear.encoder, self._device) if smear.encoder else self.encoder
        return FieldReader(open_session(self.bundle, smear.finder, self._device), encoder, self.manifest, smear)

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return self.manifest.attributes.names if self.manifest.attributes else ()

    def place_attributes(self, rows: Sequence[Mapping[str, float]]) -> NDArray[np.float32]:
        """Where the photos of classes with these attributes would lie."""
        session, names = self._attribute_session, self.attribute_names
        for row in rows:
            for fault, odd in (
                ("is missing", set(names) - set(row)),
                ("is unknown to the model", set(row) - set(names)),
            ):
                if odd:
                    raise InputError(f"The attribute {min(odd)!r} {fault}.", code="invalid_attributes")
        return session.run(np.array([[row[name] for name in names] for row in rows], np.float32))["embedding"]

    def classify(self, sources: Sequence[ImageSource]) -> list[Classification | Failure]:
        labels, threshold = self.manifest.labels, self.manifest.familiarity_threshold
        if not labels:
            raise InputError(f"The model {self.bundle.name} has no labels of its own. Give them to it in a gallery.")

        def answer(image: _Input, outputs: Outputs, row: int) -> Classification:
            probabilities = outputs["probabilities"][row]
            familiar = threshold is None or outputs["familiarity"][row] >= threshold
            if familiar and self.manifest.smear and is_grey(image.pixels):
                familiar = False
                image.warnings.append(Notice(code="no_colour", message=NO_COLOUR))
            return Classification(
                name=image.name,
                warnings=image.warnings,
                label=labels[probabilities.argmax()] if familiar else None,
                probabilities=dict(zip(labels, probabilities.tolist(), strict=True)),
            )

        return self._answer_each(sources, answer)

    def embed(self, sources: Sequence[ImageSource]) -> list[Embedding | Failure]:
        def answer(image: _Input, outputs: Outputs, row: int) -> Embedding:
            return Embedding(name=image.name, warnings=image.warnings, embedding=outputs["embedding"][row].tolist())

        return self._answer_each(sources, answer)

    def vectors(self, sources: Sequence[ImageSource]) -> list[NDArray[np.float32] | Failure]:
        return self._answer_each(sources, lambda _, outputs, row: outputs["embedding"][row])

    def outputs(self, sources: Sequence[ImageSource]) -> list[Outputs | Failure]:
        return self._answer_each(sources, _all_outputs)

    def outputs_of_pixels(self, sources: Sequence[ImageSource]) -> list[Outputs | Failure]:
        """Each source holds raw pixels at the model's own size."""
        return self._answer_each(sources, _all_outputs, _raw)

    @property
    def encoder(self) -> Session:
        if not self.is_loaded:
            self.load()
        if self._session is None:
            raise InputError(f"The model {self.bundle.name} was trained on ready-made features, and reads no images.")
        return self._session

    @cached_property
    def _attribute_session(self) -> Session:
        if self.manifest.attributes is None:
            raise InputError(f"The model {self.bundle.name} knows no attributes. `train zeroshot` makes one that does.")
        return Session(self.bundle.path(self.manifest.attributes.graph))

    def _answer_each[Answer](
        self,
        sources: Sequence[ImageSource],
        answer: Callable[[_Input, Outputs, int], Answer],
        load: Callable[[ImageSource, tuple[int, int]], _Input] = _decoded,
    ) -> list[Answer | Failure]:
        images: list[_Input] = []
        rows: list[int | Failure] = []
        for source in sources:
            try:
                images.append(load(source, self.manifest.input_size))
                rows.append(len(images) - 1)
            except ImageError as error:
                rows.append(Failure.of(source.name, error))
        outputs = self.encoder.run(np.stack([image.pixels for image in images])) if images else {}
        return [row if isinstance(row, Failure) else answer(images[row], outputs, row) for row in rows]


def _all_outputs(_: _Input, outputs: Outputs, row: int) -> Outputs:
    return {output: rows[row] for output, rows in outputs.items()}
