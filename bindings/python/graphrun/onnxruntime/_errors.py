from typing import NoReturn

from graphrun._errors import Error, ErrorKind
from graphrun.onnxruntime.capi import onnxruntime_pybind11_state as exceptions

_CLASSES: dict[ErrorKind, type[Error]] = {
    ErrorKind.INVALID_ARGUMENT: exceptions.InvalidArgument,
    ErrorKind.INVALID_FILE: exceptions.InvalidProtobuf,
    ErrorKind.UNSUPPORTED: exceptions.NotImplemented,
    ErrorKind.DEVICE_UNAVAILABLE: exceptions.EPFail,
    ErrorKind.DEVICE_LOST: exceptions.EPFail,
    ErrorKind.OUT_OF_MEMORY: exceptions.RuntimeException,
}


def translated(error: Error) -> Error:
    """The same error, in the class that ONNX Runtime has for its kind."""
    return _CLASSES.get(error.kind, exceptions.Fail)(str(error), error.kind)


def refuse(what: str) -> NoReturn:
    raise exceptions.NotImplemented(f"graphrun does not implement {what}", ErrorKind.UNSUPPORTED)
