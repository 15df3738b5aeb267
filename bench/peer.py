"""ONNX Runtime, as the reference for answers and for speed."""

from pathlib import Path

import onnxruntime

VERSION: str = onnxruntime.__version__


def session(onnx: Path, threads: int) -> onnxruntime.InferenceSession:
    """All optimisations are on. Its memory arena and its spinning are as it comes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(onnx), options, providers=["CPUExecutionProvider"])
