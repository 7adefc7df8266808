"""A `Model` as an ONNX graph. Only `exporting` can be imported without the extra `onnx`."""
