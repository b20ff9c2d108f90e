"""A loaded bundle."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from curvelens.models.bundle.backbones import Backbones
from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.manifest import Role
from curvelens.models.bundle.runtime import Session, open_session
from curvelens.models.errors import InputError
from curvelens.models.hardware import Device
from curvelens.serving.inference.attributes import AttributeEncoder
from curvelens.serving.inference.classifier import Classifier
from curvelens.serving.inference.encoder import Encoder
from curvelens.serving.inference.results import ModelInfo

_MISSING: dict[Role, str] = {
    "encoder": "was trained on ready-made features, and reads no images.",
    "attributes": "knows no attributes. `train zeroshot` makes one that does.",
}
_MEMORY_PER_FILE_BYTE = 3  # Half-precision weights are widened, and ONNX Runtime keeps a packed copy.


class Model:
    """Opens a bundle's graphs by role, each at its first use, and holds the objects that run them.

    The encoder is opened at once, so that a damaged one shows, unless its backbone may have to be downloaded.
    """

    def __init__(self, bundle: Bundle, device: Device = "auto", backbones: Backbones | None = None) -> None:
        self.bundle, self.manifest = bundle, bundle.manifest
        self.kernel = self.manifest.build_kernel()
        self._device, self._backbones = device, backbones
        self._sessions: dict[Role, Session] = {}
        self._parts: dict[Callable[[Model], Any], Any] = {}
        self._loading = threading.RLock()
        if not self.manifest.backbone:
            self.load()

    def session(self, role: Role) -> Session:
        """Return the graph that has this role, ready to run, or raise `InputError` if there is none."""
        with self._loading:
            if role not in self._sessions:
                if (files := self.manifest.graph(role)) is None:
                    raise InputError(f"The model {self.bundle.name} {_MISSING.get(role, f'has no {role}.')}")
                bundle = self._backbones.assembled(self.bundle) if self._backbones and role == "encoder" else None
                self._sessions[role] = open_session(bundle or self.bundle, files, self._device)
            return self._sessions[role]

    def part[Part](self, build: Callable[[Model], Part]) -> Part:
        """Return `build(self)`, built once and kept with the model. A feature adds its own readers this way."""
        if build not in self._parts:
            with self._loading:
                self._parts[build] = self._parts.get(build) or build(self)
        part: Part = self._parts[build]
        return part

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.session("encoder"), self.manifest)

    @cached_property
    def classifier(self) -> Classifier:
        if not self.manifest.labels:
            raise InputError(f"The model {self.bundle.name} has no labels of its own. Give them to it in a gallery.")
        return Classifier(self.encoder, self.manifest)

    @cached_property
    def attribute_encoder(self) -> AttributeEncoder:
        return AttributeEncoder(self.session("attributes"), self.manifest.attribute_names)

    def load(self) -> None:
        """Open the encoder now, if there is one. This may download its backbone."""
        if not self.is_loaded:
            self.session("encoder")

    @property
    def is_loaded(self) -> bool:
        return "encoder" in self._sessions or self.manifest.encoder is None

    @property
    def needs_download(self) -> bool:
        return not self.is_loaded and not (self._backbones and self._backbones.is_assembled(self.bundle))

    @cached_property
    def nbytes(self) -> int:
        """An estimate of its memory once every graph is open."""
        own = sum(self.bundle.path(name).stat().st_size for name in self.manifest.files)
        return _MEMORY_PER_FILE_BYTE * own + (self.manifest.backbone.size if self.manifest.backbone else 0)

    @cached_property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each of the encoder's outputs for one image, read without opening the graph."""
        if not (files := self.manifest.encoder):
            return {}
        with np.load(self.bundle.path(files.reference)) as reference:
            outputs = (name for name in reference if name.startswith("float."))
            return {name.removeprefix("float."): reference[name].shape[1:] for name in outputs}

    @cached_property
    def dimensions(self) -> int:
        """The length of its embeddings."""
        if self.output_shapes:
            return self.output_shapes["embedding"][0]
        return len(self.attribute_encoder.embed([dict.fromkeys(self.manifest.attribute_names, 1.0)])[0])

    @property
    def info(self) -> ModelInfo:
        session = self._sessions.get("encoder")
        return ModelInfo(
            name=self.bundle.name,
            hash=self.bundle.hash,
            graph=str(session.path) if session else None,
            precision=session.precision if session else None,
            provider=session.provider if session else None,
            reads_images=self.manifest.encoder is not None,
            reads_smears=self.manifest.smear is not None,
            **self.manifest.model_dump(include=set(ModelInfo.model_fields)),
        )
