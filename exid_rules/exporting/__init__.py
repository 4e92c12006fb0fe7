"""A policy as one ONNX graph. It mirrors the evaluator and `Policy`, step for step."""
