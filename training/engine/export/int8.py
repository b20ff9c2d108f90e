"""Static int8 quantisation, and the checks of accuracy and speed that a quantised graph must pass to be kept."""

import tempfile
import timeit
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from curvelens.models.bundle.precision import outside_the_backbone
from curvelens.models.bundle.runtime import Outputs, Session
from curvelens.models.geometry.arrays import unit
from curvelens.models.images.decode import Pixels
from curvelens.training.data.disk_array import Inputs
from curvelens.training.engine.export.graph import run_all

QualityCheck = Callable[[Outputs, Outputs], str | None]
"""Takes the outputs of the int8 graph and of the float graph, and returns a reason to drop the first, or None."""

_MIN_SPEED_UP, _MIN_COSINE = 1.1, 0.98  # Of the int8 graph against the float graph. Judgements.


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
    return reason_if_worse(session, plain, images, check, timed=16)


def reason_if_worse(quantised: Session, plain: Session, images: Inputs, check: QualityCheck, timed: int) -> str | None:
    """Check the int8 graph's outputs on all the images, and then its speed on the first `timed` of them."""
    if reason := check(run_all(quantised, images), run_all(plain, images)):
        return reason
    batch = np.ascontiguousarray(images[:timed])
    return "it is no faster" if _seconds(plain, batch) < _MIN_SPEED_UP * _seconds(quantised, batch) else None


def check_cosine(quantised: Outputs, plain: Outputs) -> str | None:
    if (cosine := np.mean(np.sum(unit(quantised["embedding"]) * unit(plain["embedding"]), axis=1))) < _MIN_COSINE:
        return f"its embeddings have a mean cosine of only {cosine:.3f} with the float graph's"
    return None


def _seconds(session: Session, batch: Pixels) -> float:
    return min(timeit.repeat(lambda: session.run(batch), number=1, repeat=7))
