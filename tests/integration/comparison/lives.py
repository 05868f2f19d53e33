"""The rows about how a job starts, what it finds, how it ends, and what happens then."""

import re

from tests.harness import HELD
from tests.integration.comparison.files import PLUGIN
from tests.integration.comparison.runs import Case

SUSPENDED = 7
DAG = {"command": "condor_submit_dag job.dag"}
# What our pool adds to the environment. The row about that shows these, and the row about the rest leaves them out.
ADDED = "HOME|I_MPI_PIN|LOGNAME|OMPI_MCA_hwloc_base_binding_policy|PATH|PRTE_MCA_hwloc_default_binding_policy|USER"
# What the job inherits from the worker's daemons and its container.
INHERITED = "CONDOR_(CONFIG|MESOS_(BINDS|VARIABLES)|PARENT_ID|PROCD_ADDRESS(_BASE)?)|_CONDOR_EXECUTE|HOSTNAME"
ENVIRONMENT = (
    f'env | grep -Ev "^({ADDED}|{INHERITED}|_CONDOR_ANCESTOR_[0-9]+)=" | sed -E "s|$_CONDOR_SCRATCH_DIR|SCRATCH|g;'
    ' s/^(_CONDOR_SLOT|_CONDOR_BIN|_CONDOR_JOB_PIDS)=.*/\\1/" | LC_ALL=C sort'
)
COUNT = "n=$(cat state 2>/dev/null); echo ${n}x >state"


def does(command):
    def act(job):
        yield job.paused()
        job.do(command)

    return act


def vacates_the_second_start(job):
    yield job.paused(2)
    job.do("condor_vacate_job $JOB")


def holds_and_releases(job):
    yield job.paused()
    job.do("condor_hold $JOB")
    yield job.has_state(HELD)
    job.do("condor_release $JOB")


def releases(job):
    yield job.has_state(HELD)
    job.do("condor_release $JOB")


def waits_for_both(job):
    """The queue may be empty between a factory's jobs."""
    yield job.path("r1").exists


def suspends(job):
    yield job.paused()
    job.do("condor_suspend $JOB")
    yield job.has_state(SUSPENDED)
    job.do("condor_continue $JOB")
    job.go()


def notes_signal(name):
    """A first start that waits for this signal, and a second that says whether it came."""
    return f'[ $START = 1 ] || exec cat $1/got; trap "echo {name} >$1/got; exit" {name}; pause'


STARTS = [
    Case(
        "a program of the worker",
        "executable = /bin/echo\ntransfer_executable = false\narguments = 1",
        files={"out": "1\n"},
        starts=0,
    ),
    Case(
        "a program that the worker lacks",
        "executable = /usr/bin/none\ntransfer_executable = false",
        end="held 6",
        starts=0,
    ),
    Case("a program that is missing", "executable = none", end="refused", starts=0),
    Case("a missing interpreter", "executable = p", end="held 6", starts=0, given={"p": "#!/bin/none\n"}),
    Case("no interpreter named", "executable = p", end="held 6", starts=0, given={"p": "echo 1\n"}, setup="chmod +x p"),
    Case("Windows line endings", "executable = p", end="refused", starts=0, given={"p": "#!/bin/sh\r\necho 1\r\n"}),
    Case(
        "a program that is not executable",
        "executable = p",
        end="held 6",
        starts=0,
        given={"p": "#!/bin/sh\necho 1\n"},
        setup="chmod -x p",
        sandbox={"end": "exit 0", "files": {"out": "1\n"}},
    ),
    Case("submitted on hold", "hold = true", end="held 15", starts=0),
    Case("noop_job", "noop_job = true", end="exit None", starts=0),
    Case(
        "late materialization",
        "max_materialize = 1\narguments = $(Process)\nqueue 2",
        "echo $1 >r$1",
        {"r0": "0\n", "r1": "1\n"},
        "exit 0, exit 0",
        2,
        act=waits_for_both,
    ),
]

SURROUNDINGS = [
    Case(
        "arguments",
        "arguments = \"'a b' '' c\"\"d $x *\"",
        "printf '<%s>' \"$@\"",
        {"out": '<a b><><c"d><$x><*>'},
        contained=True,
    ),
    Case("the whole environment", "", ENVIRONMENT, {"out": re.compile("BATCH_SYSTEM=HTCondor\n(?s:.*)TMPDIR=SCRATCH")}),
    Case("environment", "environment = \"A='1 2' B=\"", 'echo "$A|${B-unset}"', {"out": "1 2|\n"}, contained=True),
    Case(
        "an environment that a shell would expand",
        r'environment = "A=pa$sword B=a\\b C=`id` D=it`s"',
        'printf "<%s>" "$A" "$B" "$C" "$D"',
        {"out": r"<pa$sword><a\\b><`id`><it`s>"},
        contained=True,
    ),
    Case("requests of zero", "request_memory = 0\nrequest_cpus = 0", "echo 1", {"out": "1\n"}),
    Case(
        "the job's own PATH, HOME and USER",
        'environment = "PATH=/bin:/mine HOME=/mine USER=me"',
        "echo $PATH $HOME $USER",
        {"out": "/bin:/mine /mine me\n"},
    ),
    Case("getenv", "getenv = A", "echo $A ${B-unset}", {"out": "1 unset\n"}, command="A=1 B=2 condor_submit job.sub"),
    Case("threads for each core", "request_cpus = 2", "echo $OMP_NUM_THREADS", {"out": "2\n"}),
    Case(
        "the ads",
        "+Mine = 7",
        "grep -h -e ^Mine -e '^Cpus ' $_CONDOR_JOB_AD $_CONDOR_MACHINE_AD",
        {"out": "Mine = 7\nCpus = 1\n"},
    ),
    Case("the umask", "", "umask", {"out": "0022\n"}),
    Case("limits", "coresize = 1024000\nstack_size = 4194304", "ulimit -c; ulimit -s", {"out": "2000\n4096\n"}),
    Case(
        "blocked and ignored signals",
        "",
        "exec grep -E 'Sig(Blk|Ign)' /proc/self/status",
        {"out": re.compile("SigBlk:\t0+\n")},
    ),
    Case("open files", "", "exec ls /proc/self/fd", {"out": re.compile("^0\n1\n2\n")}),
]

ENDS = [
    *(
        Case(f"exit {code}", "", f"exit {code}", end=f"exit {code}", contained=code in (137, 213))
        for code in (1, 127, 137, 213, 255)
    ),
    *(
        Case(f"signal {number}", "", f"kill -{number} $$", end=f"signal {number}", contained=number == 9)
        for number in (9, 11, 15)
    ),
    Case("a child that is left behind", "", "sleep 600 & echo 1", {"out": "1\n"}),
    Case("max_retries runs out", "max_retries = 2", "exit 1", end="exit 1", starts=3),
    Case("a retry succeeds", "max_retries = 3", "echo $START; [ $START = 2 ]", {"out": "2\n"}, starts=2),
    Case("a retry after exit 137", "max_retries = 2", "[ $START = 2 ] || exit 137", starts=2),
    Case("a retry after exit 213", "max_retries = 2", "[ $START = 2 ] || exit 213", starts=2),
    Case("a retry after SIGKILL", "max_retries = 2", "[ $START = 2 ] || kill -9 $$", starts=2, contained=True),
    Case("retry_until", "max_retries = 5\nretry_until = 2", "exit $START", end="exit 2", starts=2),
    Case("success_exit_code", "max_retries = 5\nsuccess_exit_code = 1", "exit $((START - 1))", end="exit 1", starts=2),
    Case("on_exit_remove", "on_exit_remove = ExitBySignal == false", "[ $START = 2 ] || kill -9 $$", starts=2),
    Case(
        "on_exit_hold",
        "on_exit_hold = ExitCode == 137\non_exit_hold_subcode = 7",
        "echo 1 >r; exit 137",
        {"r": "1\n"},
        "held 3",
    ),
    Case(
        "periodic_hold",
        "periodic_hold = Now =?= true\nwant_io_proxy = true",
        "$CHIRP set_job_attr Now true; pause",
        end="held 3",
    ),
    Case(
        "periodic_remove",
        "periodic_remove = Now =?= true\nwant_io_proxy = true",
        "$CHIRP set_job_attr Now true; pause",
        end="removed",
    ),
    Case(
        "periodic_release",
        "on_exit_hold = ExitCode != 0\nperiodic_release = HoldReasonCode == 3",
        "[ $START = 2 ]",
        starts=2,
    ),
    Case(
        "allowed_execute_duration", "allowed_execute_duration = 5\nshould_transfer_files = YES", "pause", end="held 47"
    ),
    Case(
        "a DAG's RETRY",
        "",
        "[ $START != 1 ] || kill -9 $$; [ $START != 2 ] || exit 137",
        starts=3,
        given={"job.dag": "JOB A job.sub\nRETRY A 2\n"},
        **DAG,
    ),
    Case(
        "a DAG's UNLESS-EXIT",
        "",
        "exit 213",
        end="exit 1",
        given={"job.dag": "JOB A job.sub\nRETRY A 2 UNLESS-EXIT 213\n"},
        **DAG,
    ),
]

INTERRUPTIONS = [
    Case("condor_hold", "", "pause", end="held 1", act=does("condor_hold $JOB")),
    Case(
        "condor_hold and condor_release",
        "",
        "[ $START = 2 ] || pause; echo $START",
        {"out": "2\n"},
        starts=2,
        act=holds_and_releases,
    ),
    Case("condor_release of a new job", "hold = true", "echo 1", {"out": "1\n"}, act=releases),
    Case("condor_rm", "", "pause", end="removed", act=does("condor_rm $JOB")),
    Case("condor_suspend", "", "pause; echo 1", {"out": "1\n"}, act=suspends),
    Case(
        "condor_vacate_job",
        "arguments = $(drop)",
        notes_signal("TERM"),
        {"drop:got": "TERM\n", "out": "TERM\n"},
        starts=2,
        act=does("condor_vacate_job $JOB"),
        contained=True,
    ),
    Case(
        "kill_sig",
        "arguments = $(drop)\nkill_sig = SIGUSR1",
        notes_signal("USR1"),
        {"drop:got": "USR1\n", "out": "USR1\n"},
        starts=2,
        act=does("condor_vacate_job $JOB"),
    ),
    Case(
        "condor_vacate_job -fast",
        "",
        "trap '' TERM; [ $START = 2 ] || pause",
        starts=2,
        act=does("condor_vacate_job -fast $JOB"),
    ),
    Case(
        "job_max_vacate_time",
        "job_max_vacate_time = 1",
        "trap '' TERM; [ $START = 2 ] || pause",
        starts=2,
        act=does("condor_vacate_job $JOB"),
    ),
    Case(
        "files after a vacate",
        "",
        f"{COUNT}; [ $START = 2 ] || pause",
        {"state": "xx\n"},
        starts=2,
        act=does("condor_vacate_job $JOB"),
        sandbox={"files": {"state": "x\n"}},
    ),
    Case(
        "ON_EXIT_OR_EVICT",
        "when_to_transfer_output = ON_EXIT_OR_EVICT",
        f"{COUNT}; echo $START; [ $START = 2 ] || pause",
        {"state": "xx\n", "out": "2\n"},
        starts=2,
        act=does("condor_vacate_job $JOB"),
    ),
    Case(
        "erase_output_and_error_on_restart",
        "when_to_transfer_output = ON_EXIT_OR_EVICT\nerase_output_and_error_on_restart = false",
        "echo $START; [ $START = 2 ] || pause",
        {"out": "1\n2\n"},
        starts=2,
        act=does("condor_vacate_job $JOB"),
    ),
    Case(
        "a checkpoint",
        "checkpoint_exit_code = 85",
        f"{COUNT}; [ $START = 3 ] || exit 85",
        {"state": "xxx\n"},
        starts=3,
        contained=True,
    ),
    Case(
        "a checkpoint outlives a vacate",
        "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state",
        f"{COUNT}; [ $START != 1 ] || exit 85; [ $START = 3 ] || pause",
        {"state": "xx\n"},
        starts=3,
        act=vacates_the_second_start,
        transfers=True,
    ),
    Case(
        "checkpoint_destination",
        "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state\ncheckpoint_destination = store://$(drop)\n"
        "transfer_plugins = store=plugin\ntransfer_output_files = state\narguments = $(drop)",
        f"{COUNT}; [ $START != 1 ] || exit 85; [ $START = 3 ] || pause; find $1 -name state | wc -l; rm -r $1/*",
        {"state": "xx\n", "out": "1\n"},
        starts=3,
        act=vacates_the_second_start,
        given={"plugin": PLUGIN},
        transfers=True,
        needs_homes=True,  # Its folders belong to the account that made them.
    ),
]

CASES = [*STARTS, *SURROUNDINGS, *ENDS, *INTERRUPTIONS]
