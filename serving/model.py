"""A bundle that is loaded and ready to answer."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.runtime import Outputs, open_session
from curvelens.models.errors import ImageError, InputError
from curvelens.models.hardware import Device
from curvelens.models.images.decode import Pixels, load_pixels
from curvelens.models.images.sources import ImageSource
from curvelens.serving.results import Classification, Embedding, Failure, ModelInfo
from curvelens.serving.smears.reader import FieldReader

Answer = TypeVar("Answer")


class Model:
    def __init__(self, bundle: Bundle, device: Device = "auto") -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self._device = device
        self._encoder = open_session(bundle, self.manifest.encoder, device)
        self.kernel = self.manifest.build_kernel()

    @cached_property
    def dimensions(self) -> int:
        return len(self._encoder.run(np.zeros((1, *self.manifest.input_size, 3), np.uint8))["embedding"][0])

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(
            name=self.bundle.name,
            hash=self.bundle.hash,
            graph=str(self._encoder.path),
            precision="int8" if self._encoder.path.name == self.manifest.encoder.int8_graph else "float32",
            provider=self._encoder.provider,
            reads_smears=self.manifest.smear is not None,
            **self.manifest.model_dump(include=set(ModelInfo.model_fields)),
        )

    @cached_property
    def field_reader(self) -> FieldReader:
        if self.manifest.smear is None:
            raise InputError(f"The model {self.bundle.name} has no cell finder, so it cannot read smears.")
        finder = open_session(self.bundle, self.manifest.smear.finder, self._device)
        return FieldReader(finder, self._encoder, self.manifest, self.manifest.smear)

    def classify(self, sources: Sequence[ImageSource]) -> list[Classification | Failure]:
        labels, threshold = self.manifest.labels, self.manifest.familiarity_threshold
        if not labels:
            raise InputError(f"The model {self.bundle.name} has no labels of its own. Give them to it in a gallery.")

        def answer(name: str, outputs: Outputs, row: int) -> Classification:
            probabilities = outputs["probabilities"][row]
            familiar = threshold is None or outputs["familiarity"][row] >= threshold
            return Classification(
                name=name,
                label=labels[probabilities.argmax()] if familiar else None,
                probabilities=dict(zip(labels, probabilities.tolist(), strict=True)),
            )

        return self._answer_each(sources, answer)

    def embed(self, sources: Sequence[ImageSource]) -> list[Embedding | Failure]:
        return self._answer_each(
            sources, lambda name, outputs, row: Embedding(name=name, embedding=outputs["embedding"][row].tolist())
        )

    def vectors(self, sources: Sequence[ImageSource]) -> list[NDArray[np.float32] | Failure]:
        return self._answer_each(sources, lambda name, outputs, row: outputs["embedding"][row])

    def _answer_each(
        self, sources: Sequence[ImageSource], answer: Callable[[str, Outputs, int], Answer]
    ) -> list[Answer | Failure]:
        images: list[Pixels] = []
        rows: list[int | Failure] = []
        for source in sources:
            try:
                images.append(load_pixels(source.read(), self.manifest.input_size))
                rows.append(len(images) - 1)
            except ImageError as error:
                rows.append(Failure.of(source.name, error))
        outputs = self._encoder.run(np.stack(images)) if images else {}
        return [
            row if isinstance(row, Failure) else answer(source.name, outputs, row)
            for source, row in zip(sources, rows, strict=True)
        ]
