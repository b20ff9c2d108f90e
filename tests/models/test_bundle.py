import json
import shutil

import numpy as np
import onnxruntime
import pytest

from curvelens.models.bundle.catalogue import BUILT_IN, Catalogue
from curvelens.models.bundle.folder import MANIFEST, Bundle, amend_manifest, file_hash, staged
from curvelens.models.bundle.manifest import Manifest
from curvelens.models.bundle.runtime import CUDA, open_session
from curvelens.models.errors import BundleError, DeviceError, NotFoundError
from curvelens.models.hardware import available_cores


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUILT_IN / "malaria", tmp_path / "copy")


def edit_manifest(folder, change):
    manifest = json.loads((folder / MANIFEST).read_text())
    change(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda folder: (folder / "encoder.onnx").write_bytes(b"x"), "copy is damaged: encoder.onnx"),
        (lambda folder: (folder / "finder.onnx").unlink(), "finder.onnx is missing"),
        (lambda folder: (folder / MANIFEST).write_text("{"), "not valid JSON"),
        (lambda folder: edit_manifest(folder, lambda manifest: manifest.pop("kernel")), "kernel"),
        (lambda folder: edit_manifest(folder, lambda manifest: manifest.update(format_version=99)), "Upgrade"),
        (lambda folder: edit_manifest(folder, lambda manifest: manifest["files"].update({"../x": ""})), "files"),
    ],
)
def test_a_bad_bundle_is_refused_by_name(copy, harm, cause):
    harm(copy)
    with pytest.raises(BundleError, match=cause):
        Bundle.open(copy)


def test_the_hash_covers_thresholds_and_not_figures(copy):
    original = Bundle.open(copy).hash
    amend_manifest(copy, figures={"more data": ()})
    assert Bundle.open(copy).hash == original
    edit_manifest(copy, lambda manifest: manifest["smear"].update(flag_threshold=0.123))
    assert Bundle.open(copy).hash != original


def test_the_float_graph_stands_in_where_int8_is_wrong(copy):
    def chosen():
        bundle = Bundle.open(copy)
        return open_session(bundle, bundle.manifest.encoder, "cpu").path.name

    assert chosen() == "encoder.int8.onnx"
    reference = copy / "encoder.reference.npz"
    arrays = dict(np.load(reference))
    np.savez(reference, **arrays | {"int8.embedding": -arrays["int8.embedding"]})
    edit_manifest(copy, lambda manifest: manifest["files"].update({reference.name: file_hash(reference)}))
    assert chosen() == "encoder.onnx"


def test_cuda_is_given_or_refused_and_never_swapped_for_the_cpu(copy):
    bundle = Bundle.open(copy)
    if CUDA in onnxruntime.get_available_providers():
        assert open_session(bundle, bundle.manifest.encoder, "cuda").provider == CUDA
    else:
        with pytest.raises(DeviceError, match="make gpu"):
            open_session(bundle, bundle.manifest.encoder, "cuda")


def test_models_are_added_and_removed_but_built_in_ones_stay(copy, tmp_path):
    catalogue = Catalogue(tmp_path / "models")
    catalogue.add(copy)
    assert catalogue.names() == ["copy", "fewshot", "malaria", "reid"]
    with pytest.raises(BundleError, match="--overwrite"):
        catalogue.add(copy)
    catalogue.remove("copy")
    with pytest.raises(BundleError, match="built in"):
        catalogue.remove("malaria")
    with pytest.raises(NotFoundError):
        catalogue.open("../copy")


def test_overwriting_never_deletes_a_users_file(copy):
    (copy / "thesis.docx").touch()
    with pytest.raises(BundleError, match="thesis"), staged(copy, overwrite=True):
        pass


def test_a_containers_quota_limits_the_cores(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000")
    assert available_cores(tmp_path / "cpu.max") == 1


def test_a_key_that_a_later_release_adds_changes_no_hash():
    class Later(Manifest):
        novelty: int = 7

    for manifest in BUILT_IN.glob(f"*/{MANIFEST}"):
        assert Later.model_validate_json(manifest.read_text()).identity() == Bundle.open(manifest.parent).hash


def test_a_bundle_may_hold_a_detector_alone(copy):
    def keep_the_detector(manifest):
        kept = {key: manifest[key] for key in ("input_size", "files")} | {
            "graphs": {"detector": manifest["smear"]["finder"]}
        }
        manifest.clear()
        manifest.update(kept)

    edit_manifest(copy, keep_the_detector)
    bundle = Bundle.open(copy)
    session = open_session(bundle, bundle.manifest.graph("detector"), "cpu")
    assert session.run(np.zeros((1, 32, 32, 3), np.uint8))["maps"].shape[0] == 1
