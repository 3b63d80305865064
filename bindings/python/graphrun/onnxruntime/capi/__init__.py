"""The inner modules of ONNX Runtime that programs import by name."""

from graphrun.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
