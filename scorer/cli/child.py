"""`msofa`, run so that it ends when its parent does, however the parent ends."""

import os
import signal
import threading

from scorer.cli.main import main


def _stop_when_stdin_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_stdin_closes, daemon=True).start()
    main()
