"""`msofa` as a child process: it reports why it fails, and stops when its parent ends."""

import logging
import os
import signal

from scorer.cli.main import main
from scorer.runtime.child import ParentProcess, report
from scorer.runtime.logs import log_fields


class _ReportFailure(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = log_fields(record)
        report(
            failure=" ".join(str(fields[name]) for name in ("message", "error", "trace") if name in fields)
        )


if __name__ == "__main__":
    ParentProcess(on_end=lambda: os.kill(os.getpid(), signal.SIGTERM))
    logging.getLogger("scorer").addHandler(_ReportFailure(logging.CRITICAL))
    main()
