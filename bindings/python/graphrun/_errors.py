import enum


class ErrorKind(enum.IntEnum):
    INVALID_ARGUMENT = 1
    INVALID_FILE = 2
    UNSUPPORTED = 3
    DEVICE_UNAVAILABLE = 4
    OUT_OF_MEMORY = 5
    CANCELLED = 6
    RUN_FAILED = 7
    INTERNAL = 8
    DEVICE_LOST = 9


class Error(Exception):
    """Any failure that graphrun reports. It leaves the model usable, unless the device is lost."""

    def __init__(self, message: str, kind: int = ErrorKind.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.kind = ErrorKind(kind)
