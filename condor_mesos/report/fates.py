"""What `why` says of jobs for which the planner has no reason: held, running and finished ones, and new arrivals."""

from dataclasses import replace
from errno import EACCES, ENOENT, ENOEXEC

from condor_mesos.condor.messages import Jobs
from condor_mesos.report.sentences import Answer, sentence, subject, target

HELD_BY_REQUEST = (1, 15)  # condor_hold, and `hold = true`.
SPOOLING = 16
OUT_OF_MEMORY = 34
ADVISED = (21, 26)  # The pool's own rules hold these jobs, with a reason that says what to do.
NO_FOLDER = (
    "Make the folder, or correct its name and submit again. A link that leaves the shared folders leads nowhere on a "
    "worker"
)
# By the hold's code and subcode.
REMEDIES = {
    (6, ENOENT): "If the program exists, then the file that it links to or its #! line names is not on the worker, or "
    "it has Windows line endings. Mend that",
    (6, ENOEXEC): "Begin the script with a line such as #!/bin/sh, or build the program for x86-64 Linux",
    (6, EACCES): "Run `chmod +x` on the program",
    (7, ENOENT): NO_FOLDER,
    (14, ENOENT): NO_FOLDER,
    (12, ENOENT): "The job made no file of a name in transfer_output_files, or an output's folder is missing. What has "
    "not come back is lost, so the job must run again. Correct the name and submit again, or mend the cause",
    (13, ENOENT): "Put the file there, or correct transfer_input_files and submit again",
}


def fate_of(jobs: Jobs) -> Answer:
    ids, name, detail = jobs.job_ids, target(jobs.job_ids, jobs.jobs), jobs.detail
    code = jobs.state
    match jobs.state:
        case "idle" if jobs.shape is None:
            code, verbs = "elsewhere", ("needs no worker", "need no worker")
            detail = ": the schedd itself runs the scheduler and local universes, and passes grid jobs on"
            advice = f"`condor_q -better-analyze {name}` shows what the schedd waits for"
        case "idle":
            code, verbs = "new", ("has only just become idle", "have only just become idle")
            advice = "Ask again in a few seconds, when the pool has looked at the queue"
        case "held":
            verbs, detail = ("is held", "are held"), f": {detail or 'no reason was given'}"
            advice = advice_on_hold(jobs, name)
        case "running":
            verbs, detail = ("is running", "are running"), detail and f" on {detail}"
            advice = f"`condor_q -run {name}` shows where, and for how long"
        case "disconnected":
            verbs, detail = (
                ("has lost touch with its worker", "have lost touch with their workers"),
                detail and f" {detail}",
            )
            advice = "Just wait: a job carries on if its worker returns, and else starts again, after job_lease at most"
        case "suspended":
            verbs, advice = ("is suspended", "are suspended"), f"`condor_continue {name}` ends that"
        case "removed":
            verbs, detail = ("was removed", "were removed"), detail and f": {detail}"
            advice = "Submit again if that was not meant"
        case _:
            verbs, detail = ("has finished", "have finished"), f" with {detail}"
            advice = f"`condor_history -long {name}` has the details"
    if jobs.runs_dag and jobs.state in ("running", "finished"):
        advice = advice_on_dag(jobs)
    cause = subject(ids, jobs.jobs, *verbs) + detail
    return Answer(
        ids, jobs.jobs, jobs.state, code, cause, advice, owner=jobs.owner, accounting_user=jobs.accounting_user
    )


def advice_on_dag(jobs: Jobs) -> str:
    log = "The DAG's .dagman.out file has the details"
    if jobs.state == "running":
        return f"It runs a DAG, and any of the DAG's jobs that are in the queue follow here. {log}"
    return f"It ran a DAG. {log}. If a node failed, mend that, and `condor_submit_dag` goes on from there"


def advice_on_hold(jobs: Jobs, name: str) -> str:
    if jobs.hold_code in HELD_BY_REQUEST:
        return f"`condor_release {name}` ends the hold"
    if jobs.may_grow:
        return "Just wait: a job that gave no request_memory runs again by itself, with twice as much"
    if jobs.hold_code == OUT_OF_MEMORY:
        edit = f"condor_qedit {name} RequestMemory {2 * jobs.memory or 4096}"
        return f"Give it more MiB, as with `{edit}`, and run `condor_release {name}`"
    if jobs.hold_code == SPOOLING:
        return "Just wait: the hold ends when the input files have arrived"
    if jobs.hold_code in ADVISED:
        return f"After that, run `condor_release {name}`"
    if remedy := REMEDIES.get((jobs.hold_code, jobs.hold_subcode)):
        return f"{remedy}. `condor_release {name}` then tries again"
    return f"Mend that, and then run `condor_release {name}`"


def with_growth(answer: Answer, jobs: Jobs) -> Answer:
    """Adds that the jobs have outgrown their default memory, if they have."""
    if not jobs.outgrown:
        return answer
    it, times = "It" if jobs.jobs == 1 else "Each", "once" if jobs.outgrown == 1 else f"{jobs.outgrown} times"
    note = f"{it} gave no request_memory and outgrew the default {times}. Each time, its memory is doubled"
    if jobs.hold_code == OUT_OF_MEMORY and not jobs.may_grow:
        answer = replace(answer, advice="No worker has more: make the job use less, or ask for a larger machine")
    return replace(answer, cause=f"{sentence(answer.cause)} {note}")
