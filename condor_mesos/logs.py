"""Log lines for people, or one JSON object a line."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure(level: str, style: str) -> None:
    stamps: list[Processor] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso")]
    render: list[Processor] = (
        [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
        if style == "json"
        # The plain formatter leaves out local variables, which hold secrets.
        else [
            structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback)
        ]
    )
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(foreign_pre_chain=stamps, processors=[formatter.remove_processors_meta, *render]))
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    # Below these levels the libraries log their requests, credentials included, or every retry.
    for library in ("kazoo", "urllib3", "waitress"):
        logging.getLogger(library).setLevel(logging.ERROR)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
