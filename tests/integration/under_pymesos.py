"""`condor-mesos` (with `run`) or its executor (without), under pymesos's own drivers."""

import sys
import types

import h11


class HttpParser:
    """The little that pymesos uses of http-parser, which does not build on Python 3.11."""

    def __init__(self):
        self._connection = h11.Connection(h11.CLIENT)
        self._connection.send(h11.Request(method="POST", target="/", headers=[("Host", "mesos")]))
        self._response, self._body, self._ended = None, b"", False

    def execute(self, data, length):
        self._connection.receive_data(data)
        while (event := self._connection.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            if isinstance(event, h11.Response):
                self._response = event
            self._body += event.data if isinstance(event, h11.Data) else b""
            self._ended |= isinstance(event, h11.EndOfMessage)
        return length

    def is_headers_complete(self):
        return self._response is not None

    def get_status_code(self):
        return self._response.status_code

    def get_headers(self):
        return {name.decode(): value.decode() for name, value in self._response.headers}

    def is_chunked(self):
        return self.get_headers().get("transfer-encoding") == "chunked"

    def is_partial_body(self):
        return bool(self._body)

    def recv_body(self):
        body, self._body = self._body, b""
        return body

    def is_message_complete(self):
        return self._ended


def run_scheduler(pymesos):
    from condor_mesos.cli.main import main
    from condor_mesos.scheduler.leadership import term

    def driver(scheduler, framework, masters, login, may_subscribe):
        print("The scheduler's driver is pymesos's", flush=True)
        options = {"principal": login[0], "secret": login[1], "implicit_acknowledgements": False, "failover": True}
        return pymesos.MesosSchedulerDriver(scheduler, framework, masters[0], **options)

    term.SchedulerDriver = driver
    main()


def run_executor(pymesos):
    from condor_mesos.executor.executor import WorkerExecutor

    print("The executor's driver is pymesos's", flush=True)
    pymesos.MesosExecutorDriver(WorkerExecutor()).run()


if __name__ == "__main__":
    sys.modules["http_parser.http"] = types.SimpleNamespace(HttpParser=HttpParser)
    import pymesos

    (run_scheduler if sys.argv[1:] else run_executor)(pymesos)
