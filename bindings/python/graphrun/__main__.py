"""The `graphrun` command, whose code is in the native library."""

import os
import signal
import sys

from graphrun import _native


def main() -> int:
    # Python's own handlers would act only after the command had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_command([os.fsencode(word) for word in sys.argv])


if __name__ == "__main__":
    sys.exit(main())
