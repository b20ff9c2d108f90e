"""An encoder whose graph also gives the probability of each of a fixed set of labels."""

from curvelens.models.bundle.manifest import Manifest
from curvelens.models.bundle.runtime import Outputs
from curvelens.models.images.colour import is_grey
from curvelens.serving.inference.encoder import Encoder, Resized
from curvelens.serving.inference.results import Classification
from curvelens.serving.results import NO_COLOUR


class Classifier:
    """Offers the task `classify`. An image that is not of the model's kind gets no label."""

    def __init__(self, encoder: Encoder, manifest: Manifest) -> None:
        self._labels, self._threshold = manifest.labels, manifest.familiarity_threshold
        self._needs_colour = manifest.smear is not None
        self.classify = encoder.task(self._classification)

    def _classification(self, image: Resized, outputs: Outputs) -> Classification:
        probabilities = outputs["probabilities"]
        accepted = self._threshold is None or float(outputs["familiarity"]) >= self._threshold
        if accepted and self._needs_colour and is_grey(image.pixels):
            accepted = False
            image.warnings.append(NO_COLOUR)
        return Classification(
            name=image.name,
            warnings=image.warnings,
            label=self._labels[probabilities.argmax()] if accepted else None,
            probabilities=dict(zip(self._labels, probabilities.tolist(), strict=True)),
        )
