import mdiff  # noqa: F401 - before any test imports ONNX Runtime, whose telemetry it turns off
