"""A stream of short jobs that goes on through whatever a story does to the cluster."""

import itertools
import threading
from collections import Counter

from tests.cluster.site import output
from tests.harness import wait_for

# Each job notes its own start in the shared home, so a start that the schedd has forgotten counts too.
SCRIPT = '#!/bin/sh\necho "$1" >>"$HOME/stream.starts"; sleep 8\n'
SUBMIT = "echo queue | condor_submit -terse executable=stream.sh arguments={number} batch_name=stream"
SECONDS_BETWEEN = 10


class Stream:
    """A submit that fails, as while the schedd node is away, is not made again."""

    def __init__(self, site):
        self._site, self._login = site, site.login()
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._submit, daemon=True)
        self.accepted = set()

    def start(self):
        output(self._site.ssh(f"cat >stream.sh <<'END'\n{SCRIPT}END\nchmod +x stream.sh; touch stream.starts"))
        self._thread.start()

    def stop(self):
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _submit(self):
        for number in itertools.count():
            ssh = ["timeout", "60", *self._login, SUBMIT.format(number=number)]
            if self._site.run(*ssh).returncode == 0:
                self.accepted.add(str(number))
            if self._stopped.wait(SECONDS_BETWEEN):
                return

    def starts(self):
        return Counter(output(self._site.ssh("cat stream.starts")).split())

    def check_that_every_job_started_once(self):
        """Ends the stream, and waits for its last jobs."""
        self.stop()
        own = "-constraint 'JobBatchName == \"stream\"'"
        wait_for(lambda: not output(self._site.ssh(f"condor_q {own} -af ClusterId")), 600, interval=3)
        starts = self.starts()
        assert (self.accepted - starts.keys(), set(starts.values())) == (set(), {1})
        ended = output(self._site.ssh(f"condor_history {own} -af NumJobStarts ExitCode")).splitlines()
        assert ended == ["1 0"] * len(starts)
        print(f"{len(starts)} jobs of the stream started once each")
