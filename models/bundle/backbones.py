"""Fetching the external weights of a bundle's backbone, and caching the assembled model in the data folder."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from curvelens.models.bundle.folder import CACHED, MANIFEST, Bundle, file_hash, write_manifest
from curvelens.models.bundle.manifest import Backbone
from curvelens.models.errors import DownloadError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backbones:
    """A cache of assembled models in `folder`. With a `given` path, weights come from there and never from the hub."""

    folder: Path
    given: Path | None = None

    def is_assembled(self, bundle: Bundle) -> bool:
        return (self.folder / bundle.hash / CACHED / MANIFEST).exists()

    def assembled(self, bundle: Bundle) -> Bundle:
        """Return the bundle with its external weights inserted. It is written atomically, and rebuilt if damaged."""
        backbone, files = bundle.manifest.backbone, bundle.manifest.encoder
        if backbone is None or files is None:
            return bundle

        def write(draft: Path) -> None:
            from curvelens.models.bundle.assembly import assemble

            assemble(bundle.path(files.float_graph), self.weights(backbone), files, draft)
            shutil.copyfile(bundle.path(files.reference), draft / files.reference)
            hashes = {path.name: file_hash(path) for path in sorted(draft.iterdir())}
            write_manifest(draft, bundle.manifest.model_copy(update={"backbone": None, "files": hashes}))

        return Bundle.cached(self.folder / bundle.hash, bundle.name, write)

    def weights(self, backbone: Backbone) -> Path:
        if self.given is None:
            return _downloaded(backbone)
        given = self.given.expanduser()
        for path in [given] if given.is_file() else sorted(given.rglob("*.safetensors")):
            if _has_expected_hash(path, backbone):
                return path
        raise DownloadError(f"{given} holds no whole copy of {_address(backbone)}, whose SHA-256 is {backbone.sha256}.")


def _downloaded(backbone: Backbone) -> Path:
    """Download through the hub's own cache, which shows progress and keeps partial downloads apart."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(backbone.repository, backbone.file)
    if isinstance(cached, str) and _has_expected_hash(Path(cached), backbone):
        return Path(cached)
    logger.info("Downloading %s (%d MB), once.", _address(backbone), backbone.size // 10**6)
    remedy = (
        f"Try again when there is a network. Or fetch {_address(backbone)} on another machine, "
        "and run `curvelens models fetch NAME --from FOLDER` or set CURVELENS_BACKBONES to its folder."
    )
    try:
        path = Path(hf_hub_download(backbone.repository, backbone.file, force_download=isinstance(cached, str)))
    except Exception as error:  # The hub, its HTTP library and the disk raise unrelated exception types.
        raise DownloadError(f"The model's backbone could not be downloaded. {remedy}") from error
    if not _has_expected_hash(path, backbone):
        raise DownloadError(f"The backbone that came from the hub does not match its hash. {remedy}")
    return path


def _has_expected_hash(path: Path, backbone: Backbone) -> bool:
    return path.is_file() and path.stat().st_size == backbone.size and file_hash(path) == backbone.sha256


def _address(backbone: Backbone) -> str:
    return f"{backbone.file} of {backbone.repository} on the Hugging Face Hub"
