"""`python -m norn`: the `norn` command, which lies beside this file with its library."""

import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    command = Path(__file__).with_name("norn")
    if not command.exists():
        sys.exit(f"norn: there is no {command}; the package was built from a library that had no ../bin/norn")
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command, ["norn", *sys.argv[1:]])
