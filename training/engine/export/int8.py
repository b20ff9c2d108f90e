"""Static int8, and the gate that it must pass to be kept."""

import tempfile
import timeit
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from curvelens.models.bundle.precision import outside_the_backbone
from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.models.geometry.arrays import unit
from curvelens.models.images.decode import Pixels
from curvelens.training.data.disk_array import Inputs
from curvelens.training.engine.export.graph import run_all

QualityCheck = Callable[[Outputs, Outputs], str | None]
"""Given what the int8 graph and the float graph answer, says what the first gets wrong."""

_LEAST_SPEED_UP = 1.1
_LEAST_COSINE = 0.98


def quantise(model: onnx.ModelProto, calibration: Pixels, path: Path) -> None:
    """Quantise the convolutions, with fixed scales, so that no image's answer depends on its batch."""
    # Imported after the runtime module, which switches ONNX Runtime's telemetry off.
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):  # type: ignore[misc]
        batches = (calibration[start : start + 16] for start in range(0, len(calibration), 16))

        def get_next(self) -> dict[str, Pixels] | None:
            return next(({"pixels": np.ascontiguousarray(batch)} for batch in self.batches), None)

    with tempfile.TemporaryDirectory() as scratch:
        plain, prepared = Path(scratch, "plain.onnx"), Path(scratch, "prepared.onnx")
        onnx.save(model, plain)
        quantization.quant_pre_process(plain, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            path,
            Images(),
            op_types_to_quantize=["Conv", "Relu", "MaxPool", "Add"],
            nodes_to_exclude=outside_the_backbone(onnx.load(prepared).graph),
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # Full-range weights overflow on x86 without VNNI.
        )


def reason_to_drop(int8: Path, plain: Session, images: Inputs, check: QualityCheck) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(int8, optimised_to=Path(scratch, "optimised.onnx"))
        operators = Counter(node.op_type for node in onnx.load(Path(scratch, "optimised.onnx")).graph.node)
    if not operators["QLinearConv"] or operators["Conv"] or operators["FusedConv"]:
        return "its convolutions did not all fuse"

    return check(run_all(session, images), run_all(plain, images)) or reason_if_slow(session, plain, images[:16])


def reason_if_slow(quick: Session, plain: Session, images: Pixels) -> str | None:
    batch = np.ascontiguousarray(images)
    return "it is no faster" if _seconds(plain, batch) < _LEAST_SPEED_UP * _seconds(quick, batch) else None


def reason_if_turned(quick: NDArray[np.float32], exact: NDArray[np.float32]) -> str | None:
    if (cosine := np.mean(np.sum(unit(quick) * unit(exact), axis=1))) < _LEAST_COSINE:
        return f"its embeddings have a mean cosine of only {cosine:.3f} with the float graph's"
    return None


def _seconds(session: Session, batch: Pixels) -> float:
    return min(timeit.repeat(lambda: session.run(batch), number=1, repeat=7))
