"""ONNX Runtime's exceptions. Each is a graphrun.Error too."""

from graphrun._errors import Error


class Fail(Error):
    pass


class InvalidArgument(Error):
    pass


class InvalidGraph(Error):
    pass


class InvalidProtobuf(Error):
    pass


class NoSuchFile(Error):
    pass


class NotImplemented(Error):
    pass


class RuntimeException(Error):
    pass


class EPFail(Error):
    pass
