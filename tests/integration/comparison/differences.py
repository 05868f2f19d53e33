"""What our pool means to do otherwise. Each is a row of the same name in docs/submit.md."""

import re

from tests.integration.comparison.lives import ADDED
from tests.integration.comparison.runs import Case

NAMES = f'env | grep -Eo "^({ADDED})=" | LC_ALL=C sort | tr -d "\\n"'


def lets_plain_go_on(job):
    """Plain HTCondor has no check to wait for."""
    if job.way.startswith("plain"):
        yield job.paused()
        job.go()


def waits_for_its_limit(job):
    """On cgroups v1, HTCondor starts a job, then limits its memory, and then logs that it runs."""
    yield lambda: "Job executing" in (job.control / "log").read_text()
    job.go()


CASES = [
    Case(
        "A command that needs transfer, in a shared folder",
        'transfer_output_remaps = "r = s"',
        "echo 1 >r",
        {"r": "1\n"},
        needs_homes=True,
        ours={"files": {"s": "1\n"}},
    ),
    Case(
        "The same with `should_transfer_files = NO`",
        'transfer_output_remaps = "r = s"\nshould_transfer_files = NO',
        "echo 1 >r",
        {"r": "1\n"},
        needs_homes=True,
        ours={"end": "refused", "starts": 0, "files": {}},
    ),
    Case(
        "A program in a shared `bin` folder, when its job gets a sandbox",
        "executable = bin/p\ntransfer_output_files = r",
        files={"r": re.compile("/execute/")},
        starts=0,
        given={"bin/p": '#!/bin/sh\necho "$0" >r\n'},
        transfers=True,
        needs_homes=True,
        ours={"files": {"r": "FOLDER/bin/p\n"}},
    ),
    Case(
        "`encrypt_execute_directory`",
        "encrypt_execute_directory = true\nhold = true",
        end="held 15",
        starts=0,
        ours={"end": "refused"},
    ),
    Case(
        "A container job whose program cannot start",
        "executable = p",
        end="held 6",
        starts=0,
        given={"p": "#!/bin/none\n"},
        contained=True,
        ours={"end": "held 3", "files": {"err": re.compile(".")}},
    ),
    Case(
        "The environment",
        "",
        NAMES,
        ours={"files": {"out": ADDED.replace("|", "=") + "="}},
    ),
    Case(
        "No `request_memory`",
        "request_memory =",
        "sed -n 's/^Memory = //p' $_CONDOR_MACHINE_AD",
        {"out": "128\n"},
        ours={"files": {"out": re.compile(r"^[2-9]\d\d\n$")}},
    ),
    Case(
        "More memory than `request_memory`",
        "log = $(drop)/../log",
        "pause; exec dd if=/dev/zero of=/dev/null bs=300M count=1 status=none",
        act=waits_for_its_limit,
        ours={"end": "held 34"},
    ),
    Case(
        "Far more disk than `request_disk`",
        "request_disk = 1MB",
        "dd if=/dev/zero of=$TMPDIR/big bs=1M count=150 status=none; pause; rm $TMPDIR/big",
        act=lets_plain_go_on,
        ours={"end": "held 21"},
    ),
]
