"""Exports a trained net as a bundle: ONNX graphs, int8 quantisation and the manifest."""
