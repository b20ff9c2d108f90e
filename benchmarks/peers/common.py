"""What every peer server does for a request. The benchmark sets the graph and the settings in the environment."""

import io
import os

import numpy as np
import onnxruntime
from PIL import Image

PORT, WORKERS, BATCH = (int(os.environ[name]) for name in ("PORT", "WORKERS", "BATCH"))


class Net:
    def __init__(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The workers and their threads take the cores.
        self.session = onnxruntime.InferenceSession(os.environ["GRAPH"], options)
        self.size = self.session.get_inputs()[0].shape[2:0:-1]

    def decode(self, content):
        image = content if isinstance(content, Image.Image) else Image.open(io.BytesIO(content))
        return np.asarray(image.convert("RGB").resize(self.size, Image.Resampling.BILINEAR))

    def run(self, images):
        """The graph's first output, as a list for each image."""
        return self.session.run(None, {"pixels": np.stack(images)})[0].tolist()
