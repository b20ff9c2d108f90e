"""Running a bundle's graphs on ONNX Runtime."""

import logging
import os
import tempfile
import threading
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.manifest import Graph, GraphFiles
from curvelens.models.errors import BundleError, DeviceError
from curvelens.models.hardware import Device

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, at import.
import onnxruntime

Outputs = dict[str, NDArray[np.float32]]
Batch = NDArray[np.uint8] | NDArray[np.float32]
Reference = dict[str, NDArray[np.uint8]]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_REFERENCE_TOLERANCE, _HALF_TOLERANCE = 0.05, 0.01  # Relative L2 errors. Both are judgements.
# By default cuDNN benchmarks every algorithm again for each batch size.
_PROVIDER_OPTIONS: dict[str, dict[str, str]] = {CPU: {}, CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}}
_CHECK_THE_DRIVER = "Check the driver with `nvidia-smi`."

_fell_back = threading.Event()

logger = logging.getLogger(__name__)


class Session:
    """An ONNX Runtime session for one graph. It runs on the caller's thread, and many threads may call it at once.

    With `half`, its backbone runs in float16. That, and CUDA, pass inputs and outputs by I/O binding.
    """

    def __init__(
        self, path: Path, provider: str = CPU, *, half: bool = False, optimised_to: Path | None = None
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3 if provider == CPU else 4  # GPU errors are raised, and logged by us.
        options.enable_mem_pattern = False  # Batch and field sizes vary, and each shape would keep its own plan.
        if optimised_to:
            options.optimized_model_filepath = str(optimised_to)
        self.path, self._bound = path, half or provider == CUDA
        self.precision = "float16" if half else "float32"
        asked = [(provider, _PROVIDER_OPTIONS[provider])]
        graph = _float16_graph(path) if half else path
        # ONNX Runtime's own fallback prints to standard output, and ignores --device cuda.
        self._session = onnxruntime.InferenceSession(graph, options, providers=asked, enable_fallback=0)
        self._session.disable_fallback()
        self.provider = str(self._session.get_providers()[0])
        """The provider really in use: ONNX Runtime falls back to the CPU with no more than a log line."""
        self._input = self._session.get_inputs()[0].name
        self._names = [output.name for output in self._session.get_outputs()]
        self.fallback: Callable[[Exception], Session] | None = None
        """Returns the session that permanently replaces this one if a run fails."""
        self._successor: Session | None = None

    def run(self, batch: Batch) -> Outputs:
        if self._successor:
            return self._successor.run(batch)
        try:
            return self._run(batch)
        except Exception as error:  # A driver's failures have no common type.
            if self.fallback is None:
                raise
            successor = self._successor or self.fallback(error)
        outputs = successor.run(batch)  # If this fails too, the batch was at fault, so keep the device.
        self._successor = successor
        self.path, self.provider, self.precision = successor.path, successor.provider, successor.precision
        return outputs

    def _run(self, batch: Batch) -> Outputs:
        outputs = self._run_bound(batch) if self._bound else self._session.run(self._names, {self._input: batch})
        return dict(zip(self._names, outputs, strict=True))

    def _run_bound(self, batch: Batch) -> list[NDArray[np.float32]]:
        binding, device = self._session.io_binding(), "cuda" if self.provider == CUDA else "cpu"
        pixels = onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(batch), device)
        binding.bind_ortvalue_input(self._input, pixels)
        for name in self._names:
            binding.bind_output(name, device)
        self._session.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())


def open_session(bundle: Bundle, files: Graph, device: Device = "auto") -> Session:
    """Open the fastest version of a graph that reproduces the bundle's reference outputs on this machine."""
    if not isinstance(files, GraphFiles):  # It has no reference outputs, so it runs in float32 on the CPU.
        return Session(bundle.path(files.float_graph))
    with np.load(bundle.path(files.reference)) as archive:
        reference = dict(archive)
    if device == "cpu" or (device == "auto" and CUDA not in providers()):
        return _cpu_session(bundle, files, reference)

    def fall_back(error: Exception) -> Session:
        why = error.message if isinstance(error, DeviceError) else _why_it_failed(error)
        if device == "cuda":
            raise DeviceError(f"CUDA was asked for, but {why} Or use --device cpu.") from error
        if not _fell_back.is_set():  # Every model would hit the same fault, so log it once.
            _fell_back.set()
            logger.warning("The CPU is used in place of CUDA, since %s", why)
        return _cpu_session(bundle, files, reference)

    try:
        session = _cuda_session(bundle.path(files.float_graph), reference)
    except Exception as error:  # A driver's failures have no common type.
        return fall_back(error)
    session.fallback = fall_back  # A full batch may need memory that the reference did not.
    return session


def _cpu_session(bundle: Bundle, files: GraphFiles, reference: Reference) -> Session:
    if files.int8_graph:
        if _matches_reference(session := Session(bundle.path(files.int8_graph)), reference, "int8"):
            session.precision = "int8"
            return session
        logger.warning("The int8 graph of %s is wrong on this CPU, so its float graph is used.", bundle.name)
    if _matches_reference(session := Session(bundle.path(files.float_graph)), reference, "float"):
        return session
    raise BundleError(f"The bundle {bundle.name} does not give its reference answer. Export it again.")


def half_session(path: Path, provider: str, reference: Reference) -> Session | None:
    """Open a float16 session, or return None if it fails or differs from the float32 reference outputs."""
    try:
        session = Session(path, provider, half=True)
        if session.provider == provider and _matches_reference(session, reference, "float", _HALF_TOLERANCE):
            return session
    except Exception as error:  # The converter's and the provider's failures have no common type.
        logger.warning("Half precision did not start: %s", error)
    return None


def _float16_graph(path: Path) -> bytes:
    from curvelens.models.bundle.precision import in_half_precision

    with tempfile.TemporaryDirectory() as scratch:
        fold_constants(path.read_bytes(), folded := Path(scratch, "folded.onnx"))
        return in_half_precision(folded)


def _cuda_session(path: Path, reference: Reference) -> Session:
    """Open a CUDA session and run it once, since a missing cuDNN or too old a GPU shows only in a run."""
    if CUDA not in providers():
        raise DeviceError(_why_no_cuda())
    onnxruntime.preload_dlls()
    if (session := Session(path, CUDA)).provider != CUDA:
        raise DeviceError(_why_no_cuda())
    if not _matches_reference(session, reference, "float"):
        raise DeviceError(f"a model gives wrong answers on this GPU. {_CHECK_THE_DRIVER}")
    return half_session(path, CUDA, reference) or session


def _why_it_failed(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return f"ONNX Runtime could not run on it ({cause}). {_CHECK_THE_DRIVER}"


def providers() -> list[str]:
    """List the execution providers in this build of ONNX Runtime. CUDA may be listed and still fail to start."""
    return list(onnxruntime.get_available_providers())


def _why_no_cuda() -> str:
    builds = set(metadata.packages_distributions().get("onnxruntime", ()))
    if "onnxruntime-gpu" not in builds:
        return "only the CPU build of ONNX Runtime is installed. Run `make gpu`."
    if "onnxruntime" in builds:
        return "onnxruntime and onnxruntime-gpu are both installed, and they clash. Run `make gpu`."
    return f"ONNX Runtime could not start it. {_CHECK_THE_DRIVER}"


def _matches_reference(
    session: Session, reference: Reference, precision: str, tolerance: float = _REFERENCE_TOLERANCE
) -> bool:
    outputs = session.run(reference["pixels"])
    found = np.concatenate([output.ravel() for output in outputs.values()])
    expected = np.concatenate([reference[f"{precision}.{name}"].ravel() for name in outputs])
    return bool(np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected))


def fold_constants(graph: bytes, path: Path) -> None:
    """Write a graph after constant folding. Only basic optimisations are applied, so it runs on any hardware."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level, options.intra_op_num_threads = str(path), 3, 1
    onnxruntime.InferenceSession(graph, options, providers=[CPU])
