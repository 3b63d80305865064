"""Passes the library's messages to the logger "graphrun"."""

import atexit
import logging

from graphrun import _native

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING)
_logger = logging.getLogger("graphrun")
_logger.addHandler(logging.NullHandler())
atexit.register(_native.stop_log)


def follow_logger() -> None:
    """Asks for debug messages only if they will be used, since writing them takes time."""
    _native.start_log(0 if _logger.isEnabledFor(logging.DEBUG) else 1)


def emit(level: int, message: bytes) -> None:
    _logger.log(_LEVELS[level], "%s", message.decode(errors="replace"))
