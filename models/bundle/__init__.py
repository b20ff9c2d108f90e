"""A bundle is the folder of ONNX graphs, with a manifest, that carries a model from training to serving."""
