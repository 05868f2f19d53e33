"""The rows about a job's files."""

import re

from tests.harness import COMPLETED
from tests.integration.comparison.runs import ANYTHING, SOMETHING, Case

WHERE = '[ "$PWD" = "$_CONDOR_SCRATCH_DIR" ] && echo sandbox || echo in place'
TREE = {"data/a": "A\n", "data/deep/b": "B\n"}
MAKE_TREE = "mkdir -p made/deep; echo A >made/a; echo B >made/deep/b"
# A transfer plugin for URLs of the form store:///PATH.
PLUGIN = r"""#!/bin/sh
[ "$1" != -classad ] || exec printf '%s\n' 'MultipleFileSupport = true' 'PluginType = "FileTransfer"' \
    'SupportedMethods = "store"' 'PluginVersion = "1"'
tr -d '\n' <"$2" | tr ']' '\n' | while read -r ad; do
    url=${ad#*Url = \"} file=${ad#*LocalFileName = \"}
    url=${url%%\"*} file=${file%%\"*}
    stored=${url#store://}
    if [ "$5" = -upload ]; then mkdir -p "${stored%/*}" && cp "$file" "$stored"; else cp "$stored" "$file"; fi || exit
    echo "[ TransferSuccess = true; TransferUrl = \"$url\"; TransferFileName = \"$file\" ]"
done >"$4"
"""


def moved(*arguments, **details):
    return Case(*arguments, transfers=True, **details)


def shows_early(name):
    def act(job):
        yield job.paused()
        yield lambda: job.read(name)
        job.write("seen", job.read(name))
        job.go()

    return act


def tails(arguments):
    def act(job):
        yield job.paused()
        yield lambda: job.do(f"condor_tail {arguments} >seen; cat seen")
        job.go()

    return act


def fetches_output(job):
    yield job.has_state(COMPLETED)
    job.do("condor_transfer_data $JOB")


def replaces_the_program(job):
    job.write("job.sh", "#!/bin/sh\necho new\n")
    job.before = job.listing()
    job.do("condor_release $JOB")
    yield lambda: True


STANDARD = [
    Case("output and error", "", "echo 1; echo 2 >&2", {"out": "1\n", "err": "2\n"}, contained=True),
    Case("one file for output and error", "error = out", "echo 1; echo 2 >&2; echo 3", {"out": "1\n2\n3\n"}),
    Case("output in a subfolder", "output = data/o", "echo 1", {"data/o": "1\n"}, given=TREE),
    Case("an old output is replaced", "", "echo 1", {"out": "1\n"}, given={"out": "from last week\n"}),
    Case("input", "input = data/a", "cat", {"out": "A\n"}, given=TREE, contained=True),
    Case("a missing input", "input = none", end="held 8", starts=0, sandbox={"end": "held 13"}),
    Case(
        "no folder for the output",
        "output = none/o",
        "echo 1",
        end="held 7",
        starts=0,
        sandbox={"end": "exit 0", "starts": 1, "files": {"none/o": "1\n"}},
    ),
    Case("a log", "log = log", "", {"log": SOMETHING}),
    Case(
        "initialdir",
        "initialdir = data\ninput = a",
        "cat >r",
        {"data/r": "A\n", "data/out": "", "data/err": ""},
        given=TREE,
    ),
    Case("the working folder", "", WHERE, {"out": "in place\n"}, sandbox={"files": {"out": "sandbox\n"}}),
    Case("should_transfer_files = YES", "should_transfer_files = YES", WHERE, {"out": "sandbox\n"}),
    Case("should_transfer_files = NO", "should_transfer_files = NO", WHERE, {"out": "in place\n"}, needs_homes=True),
    Case("remote_initialdir", "remote_initialdir = $(drop)", "echo 1 >r", {"drop:r": "1\n"}),
    Case(
        "new files", "", "echo 1 >r; echo 2 >'a b'; : >empty", {"r": "1\n", "a b": "2\n", "empty": ""}, contained=True
    ),
    Case("modes of new files", "", "echo 1 | tee x >p; chmod 755 x; chmod 600 p", {"x": "1\n", "p": "1\n"}),
    Case("a new folder", "", MAKE_TREE, {"made/a": "A\n", "made/deep/b": "B\n"}, sandbox={"files": {}}),
    Case("the files of a job that fails", "", "echo 1 >r; exit 3", {"r": "1\n"}, "exit 3"),
    Case("no outputs listed", 'transfer_output_files = ""', "echo 1 >r", {"r": "1\n"}, sandbox={"files": {}}),
    Case("a spooled job", "", "echo 1 >r", {"r": "1\n"}, command="condor_submit -spool job.sub", act=fetches_output),
    Case(
        "copy_to_spool",
        "copy_to_spool = true\nhold = true",
        "echo old",
        {"out": "new\n"},
        starts=0,
        act=replaces_the_program,
        sandbox={"files": {"out": "old\n"}, "starts": 1},
    ),
    moved("output in a folder that is not shared", "output = $(far)/o", "echo 1", {"far:o": "1\n"}),
    moved("input from a folder that is not shared", "input = $(far)/i", "cat", {"out": "1\n"}, given={"far:i": "1\n"}),
    moved("initialdir that is not shared", "initialdir = $(far)", "echo 1", {"far:out": "1\n", "far:err": ""}),
    moved(
        "a program that is not shared",
        "executable = $(far)/p",
        files={"out": "1\n"},
        starts=0,
        given={"far:p": "#!/bin/sh\necho 1\n"},
    ),
]

INPUTS = [
    moved(
        "listed inputs",
        "transfer_input_files = data/a, data/deep/b",
        "cat a b",
        {"out": "A\nB\n"},
        given=TREE,
        contained=True,
    ),
    moved("an input folder", "transfer_input_files = data", "cat data/a data/deep/b", {"out": "A\nB\n"}, given=TREE),
    moved("an input folder's contents", "transfer_input_files = data/", "cat a deep/b", {"out": "A\nB\n"}, given=TREE),
    moved(
        "inputs that keep their paths",
        "transfer_input_files = data/deep/b\npreserve_relative_paths = true",
        "find data -type f",
        {"out": "data/deep/b\n"},
        given=TREE,
    ),
    moved(
        "a link as input",
        "transfer_input_files = l",
        "[ -L l ] || cat l",
        {"out": "A\n"},
        given=TREE | {"l": "->data/a"},
    ),
    moved(
        "an input that is a program",
        "transfer_input_files = p",
        "./p",
        {"out": "1\n"},
        given={"p": "#!/bin/sh\necho 1\n"},
    ),
    moved("a changed input comes back", "transfer_input_files = data/a", "echo 2 >>a", {"a": "A\n2\n"}, given=TREE),
    moved(
        "an input by URL",
        "transfer_input_files = file://$(drop)/u",
        "cat u; rm u",
        {"out": "1\n"},
        given={"drop:u": "1\n"},
    ),
    moved("a URL that is missing", "transfer_input_files = file://$(drop)/none", end="held 13", starts=0),
    moved(
        "the job's own plugin",
        "transfer_plugins = store=plugin\ntransfer_input_files = store://$(drop)/u",
        "cat u; rm u",
        {"out": "1\n"},
        given={"plugin": PLUGIN, "drop:u": "1\n"},
    ),
    moved("a listed input that is missing", "transfer_input_files = none", end="held 13", starts=0),
    moved("public inputs", "public_input_files = data/a", "cat a", {"out": "A\n"}, given=TREE),
    moved(
        "inputs with and without encryption",
        "transfer_input_files = data/a, data/deep/b\n"
        "encrypt_input_files = data/a\ndont_encrypt_input_files = data/deep/b",
        "cat a b",
        {"out": "A\nB\n"},
        given=TREE,
    ),
    moved(
        "max_transfer_input_mb",
        "transfer_input_files = big\nmax_transfer_input_mb = 1",
        end="held 32",
        starts=0,
        given={"big": "x" * 3_000_000},
    ),
]

OUTPUTS = [
    moved("listed outputs", "transfer_output_files = r", "echo 1 >r; echo 2 >litter", {"r": "1\n"}),
    moved("an output in a subfolder", "transfer_output_files = made/deep/b", MAKE_TREE, {"b": "B\n"}),
    moved("an output folder", "transfer_output_files = made", MAKE_TREE, {"made/a": "A\n", "made/deep/b": "B\n"}),
    moved("an output folder's contents", "transfer_output_files = made/", MAKE_TREE, {"a": "A\n", "deep/b": "B\n"}),
    moved(
        "outputs that keep their paths",
        "transfer_output_files = made/deep/b\npreserve_relative_paths = true",
        MAKE_TREE,
        {"made/deep/b": "B\n"},
    ),
    moved("a link as output", "transfer_output_files = l", "echo 1 >r; ln -s r l", {"l": "1\n"}),
    moved("a listed output that is missing", "transfer_output_files = none", "echo 1", {"out": "1\n"}, "held 12"),
    moved(
        "a remap for each job",
        'transfer_output_remaps = "r = data/r$(Process)"\narguments = $(Process)\nqueue 2',
        "echo $1 >r",
        {"data/r0": "0\n", "data/r1": "1\n"},
        "exit 0, exit 0",
        starts=2,
        given=TREE,
        contained=True,
    ),
    moved("a remap to another folder", 'transfer_output_remaps = "r = $(far)/s"', "echo 1 >r", {"far:s": "1\n"}),
    moved("a remap to a URL", 'transfer_output_remaps = "r = file://$(drop)/s"', "echo 1 >r", {"drop:s": "1\n"}),
    moved("a remap into a file", 'transfer_output_remaps = "r = data/a/s"', "echo 1 >r", end="held 12", given=TREE),
    moved(
        "output_destination",
        "output_destination = file://$(drop)/",
        "echo 1 >r; echo 2",
        {"drop:r": "1\n", "out": "2\n"},
    ),
    moved(
        "outputs with and without encryption",
        "encrypt_output_files = r\ndont_encrypt_output_files = s",
        "echo 1 >r; echo 2 >s",
        {"r": "1\n", "s": "2\n"},
    ),
    moved(
        "max_transfer_output_mb",
        "transfer_output_files = big\nmax_transfer_output_mb = 1",
        "yes | head -c 3000000 >big",
        {"big": SOMETHING},
        "held 33",
    ),
    moved(
        "ON_SUCCESS and a success",
        "when_to_transfer_output = ON_SUCCESS\nsuccess_exit_code = 0",
        "echo 1 >r",
        {"r": "1\n"},
    ),
    moved(
        "ON_SUCCESS and a failure",
        "when_to_transfer_output = ON_SUCCESS\nsuccess_exit_code = 0\nmax_retries = 0\ntransfer_output_files = r",
        "echo 1 >r; exit 3",
        end="exit 3",
    ),
    # HTCondor leaves the two listings empty where a job has another account than the daemons.
    moved(
        "a manifest",
        "manifest = true\nmanifest_dir = m",
        "echo 1 >r",
        {"r": "1\n", "m/in": ANYTHING, "m/out": ANYTHING, "m/environment": SOMETHING},
    ),
    moved("starter_log", "starter_log = starter", "", {"starter": SOMETHING}),
    moved(
        "skip_if_dataflow",
        "skip_if_dataflow = true\ntransfer_input_files = data/a\ntransfer_output_files = r",
        "echo new >r",
        starts=0,
        given=TREE | {"r": "old\n"},
        setup="touch -d yesterday job.sh data/a",
    ),
]

LIVE = [
    Case(
        "stream_output",
        "stream_output = true",
        "echo 1; pause; echo 2",
        {"seen": "1\n", "out": "1\n2\n"},
        act=shows_early("out"),
        contained=True,
    ),
    Case(
        "stream_error",
        "stream_error = true",
        "echo 1 >&2; pause",
        {"seen": "1\n", "err": "1\n"},
        act=shows_early("err"),
    ),
    Case("stream_input", "stream_input = true\ninput = data/a", "cat", {"out": "A\n"}, given=TREE),
    # HTCondor's condor_tail looks only in the sandbox, and waits without end for a job that runs in place.
    Case(
        "condor_tail",
        "should_transfer_files = YES",
        "echo 1; pause",
        {"seen": "1\n", "out": "1\n"},
        act=tails("$JOB.0"),
    ),
    Case(
        "condor_tail -stderr",
        "should_transfer_files = YES",
        "echo 1 >&2; pause",
        {"seen": "1\n", "err": "1\n"},
        act=tails("-no-stdout -stderr $JOB.0"),
    ),
    moved(
        "condor_tail of an output",
        "transfer_output_files = r",
        "echo 1 >r; pause",
        {"seen": "1\n", "r": "1\n"},
        act=tails("-no-stdout $JOB.0 r"),
    ),
    Case("condor_chirp", "want_io_proxy = true", "$CHIRP get_job_attr RequestMemory", {"out": re.compile("^64$")}),
]

CASES = [*STANDARD, *INPUTS, *OUTPUTS, *LIVE]
