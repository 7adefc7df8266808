"""Write fitted estimators to files: weald's own model file, and ONNX."""
