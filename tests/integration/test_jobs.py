"""What a job may use, how it ends, and what it leaves: in the worker's image, and in one of its own."""

import json
import os
import re
import shutil
import subprocess

import pytest

from condor_mesos.local import install
from tests import mpi, programs
from tests.harness import CLI, HELD, LocalPool, wait_for
from tests.integration.conftest import QUICK, require

NO_REQUEST = {"request_memory": ""}


class Jobs:
    """Submits from the home, where jobs then run in place."""

    def __init__(self, pool, **commands):
        self.pool, self.home, self._commands = pool, pool.pool.home, commands

    def submit(self, body="true", **commands):
        script = shutil.copy(self.pool.script(body), self.home)
        return self.pool.submit(**{"executable": script, "initialdir": self.home} | self._commands | commands)

    def fate(self, cluster):
        def settled():
            held = [job for job in self.pool.queue(cluster) if job["JobStatus"] == HELD]
            return held or self.pool.history(cluster)

        return wait_for(settled, interval=0.5)[0]

    def held(self, cluster):
        job = self.fate(cluster)
        assert job["JobStatus"] == HELD, self.said(cluster, "err")
        self.pool.run("condor_rm", cluster)
        return job["HoldReasonCode"], job["HoldReason"]

    def outgrew(self, cluster):
        """As `report` has it, once the ledger has the run."""
        answer = wait_for(lambda: self.pool.attempt(*CLI, "report", cluster, "--json").stdout, interval=1)
        return json.loads(answer)["submits"][0]["outgrew"]

    def done(self, cluster):
        job = self.fate(cluster)
        assert (job.get("ExitCode"), job["NumJobStarts"]) == (0, 1), job.get("HoldReason") or self.said(cluster, "err")
        return self.said(cluster)

    def said(self, cluster, stream="out"):
        return (self.home / f"{cluster}.0.{stream}").read_text()

    def reached(self, mark):
        wait_for((self.pool.shared / mark).exists)

    def in_worker(self, script):
        (worker,) = self.pool.workers()
        return self.pool.docker("exec", worker, "sh", "-c", script)


@pytest.fixture(scope="module")
def pool(docker, tmp_path_factory):
    require(os.geteuid() == 0, "needs root, to give jobs cgroups")
    require(shutil.which("micromamba"), "needs micromamba, for Apptainer and Open MPI")
    pool = LocalPool(tmp_path_factory.mktemp("local"))
    try:
        sizes = {"agents": 1, "agent_cpus": 4, "agent_memory": 4096, "agent_disk": 2000}
        yield pool.up(**QUICK | {"worker_idle_timeout": "5m"}, **sizes, container_jobs=True)
    finally:
        pool.down()


@pytest.fixture(scope="module")
def image(pool):
    (folder := pool.pool.home / "image").mkdir()
    subprocess.run(["tar", "-xf", install.install_image()[1], "-C", folder], check=True)
    return folder


@pytest.fixture
def plain(pool):
    yield Jobs(pool)
    pool.attempt("condor_rm", "-all")


@pytest.fixture(params=["plain", "container"])
def jobs(request, plain, pool):
    return plain if request.param == "plain" else Jobs(pool, container_image=f"{request.getfixturevalue('image')}/")


def test_memory_is_counted_by_the_kernel(jobs):
    shares = jobs.submit(programs.forks(300, children=8, seconds=4), request_memory="1 GB")
    caches = jobs.submit("head -c 300M /dev/zero >cached; cat cached >/dev/null; rm cached")
    hog = jobs.submit(programs.holds(400))
    code, reason = jobs.held(hog)
    assert code == 34 and re.search(r"limit of 128 megabytes. Peak usage: 12\d megabytes", reason)
    assert jobs.outgrew(hog) == ["memory"]
    assert (jobs.done(shares), jobs.done(caches)) == ("8\n", "")


def test_only_the_job_that_fills_shared_memory_is_held_and_no_file_there_outlasts_its_job(jobs, request):
    mark = f"{jobs.pool.shared}/{(name := request.node.callspec.id)}-large"
    keep = f"kept = b'x' * 2400 * 2**20; open('{mark}', 'w'); input()"
    own = "echo mine | tee /dev/shm/kept /tmp/kept >/dev/null"
    large = jobs.submit(
        f'{own}; (gate {name}-shm; echo) | python3 -c "{keep}"; cat /dev/shm/kept /tmp/kept', request_memory=3000
    )
    jobs.reached(mark)
    assert jobs.held(jobs.submit("head -c 2600M /dev/zero >/dev/shm/hog", request_memory=500))[0] == 34
    litter = "mkdir /tmp/deep; echo x >/tmp/deep/left; head -c 800M /dev/zero >/dev/shm/left"
    jobs.done(jobs.submit(litter, request_memory=1000))
    wait_for(lambda: not jobs.in_worker("ls /dev/shm/hog /dev/shm/left /tmp/deep/left 2>/dev/null; true"))
    jobs.done(jobs.submit(programs.holds(900), request_memory=1000))
    jobs.pool.open_gate(f"{name}-shm")
    assert jobs.done(large) == "mine\nmine\n"
    wait_for(lambda: not jobs.in_worker("ls -d /dev/shm/kept /tmp/kept /tmp/deep 2>/dev/null; true"))
    assert jobs.home.is_relative_to("/tmp") and (jobs.home / f"{large}.0.out").exists()


def test_a_file_that_was_still_empty_at_a_survey_goes_with_the_job_that_then_filled_it(plain):
    def left():
        return set(plain.in_worker("ls /dev/shm").split())

    neighbour = plain.submit(f"touch {plain.pool.shared}/beside; gate neighbour-may-end")
    plain.reached("beside")
    slow = plain.submit(f": >/dev/shm/late; touch {plain.pool.shared}/opened; gate fill; echo x >/dev/shm/late")
    plain.reached("opened")
    plain.done(plain.submit("echo x >/dev/shm/surveyed"))
    wait_for(lambda: left() == {"late"})
    plain.pool.open_gate("fill")
    plain.done(slow)
    wait_for(lambda: not left())
    plain.pool.open_gate("neighbour-may-end")
    plain.done(neighbour)


def test_a_job_that_ends_the_instant_it_is_restarted_from_a_checkpoint_is_not_held(plain):
    count = 'read n <restarts; echo $((n + 1)) >restarts; [ "$n" = 30 ] || exit 85; echo "$n"'
    last = f"touch {plain.pool.shared}/restarted; gate last-start-may-end"
    job = plain.submit(f"{count}; {last}", checkpoint_exit_code=85, starter_log="restarted.log")
    plain.reached("restarted")
    wait_for(lambda: len(plain.in_worker("find /sys/fs/cgroup -path '*/job-*' -type d").split()) < 30)
    plain.pool.open_gate("last-start-may-end")
    assert plain.done(job) == "30\n"
    # Only a busy machine gives the hold. Its cause shows on any: the starter removes a cgroup that it still uses.
    log = (plain.home / "restarted.log").read_text()
    assert log.count("Create_Process succeeded") == 31 and not re.search("get_usage cannot|error removing", log)


def test_system_v_objects_go_with_their_job_and_a_neighbours_stay(plain):
    def listed():
        return plain.in_worker("cd /proc/sysvipc; tail -qn+2 shm sem msg | awk '{print $1}'").split()

    neighbour = plain.submit(f"{programs.leaves_segment(11, 50)}\ntouch {plain.pool.shared}/segment; gate segments")
    plain.reached("segment")
    plain.done(plain.submit(programs.leaves_segment(22, 800), request_memory=1000))
    wait_for(lambda: listed() == ["11"])
    plain.done(plain.submit("ipcmk --semaphore 1 && ipcmk --queue"))
    plain.pool.open_gate("segments")
    plain.done(neighbour)
    wait_for(lambda: not listed())


def test_a_temporary_file_that_was_read_stays_for_the_owners_other_jobs_unless_it_is_large(plain):
    def left():
        return set(plain.in_worker("ls /tmp").split()) & {"cache", "huge", "unread"}

    write = "echo cached >/tmp/cache; echo x >/tmp/unread; head -c 600M /dev/zero >/tmp/huge"
    builder = plain.submit(f"{write}; touch {plain.pool.shared}/built; gate built-may-end", request_disk="700 MB")
    plain.reached("built")
    reader = plain.submit(
        f"cksum /tmp/cache /tmp/huge >&2; touch {plain.pool.shared}/read; gate reread; cat /tmp/cache"
    )
    plain.reached("read")
    plain.pool.open_gate("built-may-end")
    plain.done(builder)
    wait_for(lambda: left() == {"cache"})
    plain.pool.open_gate("reread")
    assert plain.done(reader) == "cached\n"
    wait_for(lambda: not left())


def test_a_job_is_released_or_retried_by_its_own_rules(jobs):
    grows = jobs.submit(programs.holds(300), **programs.GROWING_REQUEST)
    by_usage = {"request_memory": "max({128, 3 * (MemoryUsage ?: 0)})", "periodic_release": "NumHolds == 1"}
    measured = jobs.submit(programs.holds(300), **by_usage)
    killed = jobs.submit("[ -e killed-$JOB ] || { touch killed-$JOB; kill -9 $$; }", max_retries=2)
    codes = {code: jobs.submit(f"exit {code}") for code in (137, 213)}
    assert {code: jobs.fate(job)["ExitCode"] for code, job in codes.items()} == {137: 137, 213: 213}
    job = jobs.fate(killed)
    assert (job["ExitCode"], job["NumJobStarts"], job.get("NumHolds")) == (0, 2, None)
    (job,) = wait_for(lambda: jobs.pool.history(grows), interval=0.5)
    assert (job["ExitCode"], job["LastHoldReasonCode"], job["MemoryProvisioned"]) == (0, 34, 512)
    assert wait_for(lambda: jobs.pool.history(measured), interval=0.5)[0]["ExitCode"] == 0


def test_a_job_with_no_request_gets_a_cores_share_and_then_twice_as_much_up_to_the_largest_worker(jobs):
    pool = jobs.pool
    fits, outgrows = (jobs.submit(programs.holds(size), **NO_REQUEST) for size in (400, 1100))
    jobs.done(fits)
    (job,) = wait_for(lambda: pool.history(outgrows), interval=0.5)
    assert (jobs.fate(fits)["MemoryProvisioned"], job["MemoryProvisioned"], job["ExitCode"]) == (1024, 2048, 0)
    assert "gave no request_memory and outgrew the default once" in pool.run(*CLI, "why", outgrows)


def test_a_job_that_outgrows_the_largest_worker_stays_held(plain):
    pool, endless = plain.pool, plain.submit(programs.holds(5000), request_cpus=3, **NO_REQUEST)
    wait_for(lambda: "No worker has more" in pool.run(*CLI, "why", endless), interval=1)
    (job,) = pool.queue(endless)
    assert (job["HoldReasonCode"], job["NumJobStarts"], job["MemoryProvisioned"]) == (34, 2, 4096)


def test_a_program_that_cannot_start_is_held_with_the_cause(jobs):
    (script := jobs.home / "foreign").write_text("#!/usr/bin/no-such-interpreter\n")
    script.chmod(0o755)
    foreign = jobs.submit(executable=script, on_exit_hold="ExitCode =?= 3")
    absent = jobs.submit(executable="/usr/bin/absent", transfer_executable=False)
    assert re.search("foreign.*(No such file|interpreter)|interpreter of .*foreign", jobs.held(foreign)[1])
    assert "/usr/bin/absent" in jobs.held(absent)[1]
    assert jobs.held(jobs.submit("exit 3", on_exit_hold="ExitCode =?= 3"))[0] == 3


@pytest.mark.parametrize("fault", ["unwritten", "blocked", "vanished"])
def test_a_job_whose_output_cannot_be_stored_is_held_and_frees_its_slot_at_once(plain, fault):
    """It fills the worker, and the next job could take over its claim."""
    pool, whole = plain.pool, {"request_cpus": 4}
    pool.run("mkdir", folder := plain.home / fault)
    body, commands, code = {
        "unwritten": ("true", {"transfer_output_files": "result"}, 12),
        "blocked": (f"touch result; rm -r {folder}; touch {folder}", {"transfer_output_files": "result"}, 12),
        "vanished": ("true", {"output": folder / "out", "initialdir": plain.home}, 7),
    }[fault]
    job = plain.submit(body, **whole | {"initialdir": folder} | commands, hold=True, priority=1)
    follower = plain.submit(**whole, hold=True)
    if fault == "vanished":
        shutil.rmtree(folder)
    pool.run("condor_release", "-all")
    held = plain.fate(job)
    assert (held["JobStatus"], held["HoldReasonCode"]) == (HELD, code)
    plain.done(follower)
    assert 0 <= plain.fate(follower)["JobCurrentStartDate"] - held["EnteredCurrentStatus"] < 15


@pytest.mark.parametrize("when", ["ON_EXIT", "ON_EXIT_OR_EVICT"])
def test_a_job_that_is_removed_by_force_frees_its_slot_when_it_ends(plain, when):
    """Parsl removes its jobs so. The shadow is killed before the job has ended."""
    pool, marks = plain.pool, f"{plain.pool.shared}/{when}"
    body = f"trap 'touch {marks}-told; gate {when}; exit' TERM; touch {marks}-runs; sleep 600 & wait"
    job = plain.submit(body, should_transfer_files="YES", when_to_transfer_output=when, request_cpus=4)
    plain.reached(f"{when}-runs")
    pool.run("condor_rm", job)
    plain.reached(f"{when}-told")
    pool.run("condor_rm", "-forcex", job)
    pool.open_gate(when)
    plain.done(plain.submit())


def test_each_job_has_its_account_beside_its_own_variables_also_after_an_edit(plain):
    pool, body = plain.pool, 'echo "$USER $HOME $A"'
    account = f"{pool.run('id', '-un').strip()} {plain.home}"
    many = [plain.submit(body, jobs=2, environment='"A=$(Process)-$$(Cpus)"', **more) for more in ({}, {"max_idle": 1})]
    edited = plain.submit(body, hold=True)
    pool.run("condor_qedit", edited, "Environment", '"A=edited"')
    pool.run("condor_release", edited)
    assert plain.done(edited) == f"{account} edited\n"
    wait_for(lambda: all(len(pool.history(cluster)) == 2 for cluster in many), interval=0.5)
    said = [(plain.home / f"{cluster}.{process}.out").read_text() for cluster in many for process in (0, 1)]
    assert said == 2 * [f"{account} 0-1\n", f"{account} 1-1\n"]


def test_a_program_of_the_system_is_the_workers_own_in_a_sandbox_too(plain):
    python = {"executable": "/usr/bin/python3", "arguments": "\"-c 'import sys; print(sys.executable)'\""}
    assert plain.done(plain.submit(**python, transfer_output_remaps='"a = b"')) == "/usr/bin/python3\n"


def test_two_jobs_of_one_core_get_equal_time_however_many_threads_they_have(jobs, request):
    go = jobs.pool.shared / f"{request.node.callspec.id}-spin"
    pair = [jobs.submit(programs.spins(threads, 5, go)) for threads in (1, 4)]
    wait_for(lambda: f"{pair[0]}.0" in jobs.pool.starts() and jobs.in_worker("pgrep -cx python3; true") == "2\n")
    go.touch()
    one, four = (float(jobs.done(job)) for job in pair)
    assert 0.8 < four / one < 1.25


@pytest.fixture(scope="module")
def mpirun(pool):
    return mpi.install(pool.pool.home / "mpi", pool.folder / "mamba") / "bin/mpirun"


def test_mpirun_binds_no_job_to_the_first_core(jobs, mpirun):
    launched = f"{programs.ALLOWED_CORES}; {mpirun} -n 1 {programs.ALLOWED_CORES}"
    free, bound = (
        jobs.submit(launched),
        jobs.submit(f"unset PRTE_MCA_hwloc_default_binding_policy OMPI_MCA_hwloc_base_binding_policy; {launched}"),
    )
    assert [len(set(jobs.done(job).splitlines())) for job in (free, bound)] == [1, 2]


def test_what_a_job_started_ends_with_it(jobs):
    jobs.done(jobs.submit("setsid -f sleep 600; until pgrep -f '^sleep 600'; do :; done"))
    wait_for(lambda: not jobs.in_worker("pgrep -f '^sleep 600'; ls -d /sys/fs/cgroup/*/worker/job-* 2>/dev/null; true"))


def test_a_job_has_a_limit_on_its_processes(jobs):
    count = """import threading
threading.stack_size(2**16)
never = threading.Event()
try:
    for started in range(10000):
        threading.Thread(target=never.wait, daemon=True).start()
except RuntimeError:
    print(started)"""
    assert 4000 < int(jobs.done(jobs.submit(programs.python(count), request_memory=1024))) < 4096


@pytest.mark.parametrize("place", ["$_CONDOR_SCRATCH_DIR/large", "/tmp/large"])
def test_a_job_far_past_its_disk_request_is_held(jobs, place):
    neighbour = jobs.submit("echo fine >/tmp/small; gate disk-$JOB; cat /tmp/small")
    code, reason = jobs.held(large := jobs.submit(f"head -c 1G /dev/zero >{place}; gate never", request_disk="50 MB"))
    assert jobs.outgrew(large) == ["disk"]
    assert code == 21 and "more than the 50 MiB that it asked for" in reason
    jobs.pool.open_gate(f"disk-{neighbour}.0")
    assert jobs.done(neighbour) == "fine\n"
    wait_for(lambda: not jobs.in_worker("find /tmp /var/lib/condor-mesos/execute -xdev -name large 2>/dev/null; true"))


def test_a_job_with_no_disk_request_passes_its_share_only_while_there_is_room(plain):
    hidden = "cd $TMPDIR; exec 3>gone; rm gone; fallocate -l {} /proc/self/fd/3"
    modest = plain.submit(f"{hidden.format('700M')}; touch {plain.pool.shared}/modest; gate modest-may-end")
    plain.reached("modest")
    code, reason = plain.held(plain.submit(f"{hidden.format('1500M')}; gate never"))
    assert code == 21 and "more than the 500 MiB that are its share" in reason
    plain.pool.open_gate("modest-may-end")
    plain.done(modest)


def test_a_job_can_neither_leave_its_cgroup_nor_raise_a_limit(jobs):
    script = """before=$(cat /proc/self/cgroup)
        for file in $(cat list); do echo 0 2>/dev/null >$file && echo $file; done
        [ "$before" = "$(cat /proc/self/cgroup)" ] && ! cat /var/lib/condor-mesos/tokens.d/token 2>/dev/null"""
    job = jobs.submit(f"touch {jobs.pool.shared}/inside-$JOB; gate listed-$JOB\n{script}")
    jobs.reached(f"inside-{job}.0")
    files = jobs.in_worker("find /sys/fs/cgroup -type f -perm -u+w")
    assert "/worker/job-" in files and "pids.max" in files
    (jobs.home / "list").write_text(files)
    jobs.pool.open_gate(f"listed-{job}.0")
    assert jobs.done(job) == ""
    writable = jobs.in_worker("find /sys/fs/cgroup -type d -writable").split()
    assert writable and all("/worker" in folder for folder in writable)


def test_a_retiring_worker_still_holds_a_job_for_its_disk_and_takes_no_other(plain):
    pool = plain.pool
    keeper = plain.submit("gate retired")
    hog = plain.submit("gate fill; fallocate -l 1G $TMPDIR/large; gate never", request_disk="50 MB")
    wait_for(lambda: {f"{keeper}.0", f"{hog}.0"} <= set(pool.starts()))
    pool.run(*CLI, "drain", "agent-1")
    wait_for(lambda: pool.slots()[0]["Requirements"] is False)
    pool.open_gate("fill")
    assert plain.held(hog)[0] == 21 and pool.slots()[0]["Requirements"] is False
    pool.open_gate("retired")
    plain.done(keeper)
    pool.wait_until_empty()
    pool.run(*CLI, "undrain", "agent-1")


def test_a_claim_is_reused_by_jobs_of_its_size_until_another_user_waits(plain):
    pool, whole = plain.pool, {"request_cpus": 4}

    def claim(job):
        return plain.fate(job)["LastPublicClaimId"]

    def reuses():
        return pool.slots()[0]["CondorMesosReusesClaims"]

    first = plain.submit("gate first", **whole, request_memory=1024)
    wait_for(lambda: f"{first}.0" in pool.starts())
    wait_for(reuses)
    same, smaller = plain.submit(**whole, request_memory=1024), plain.submit(**whole, request_memory=256)
    pool.let_passes_go_by(3)  # An older claim would not be reused while users compete.
    pool.open_gate("first")
    assert claim(first) == claim(same) != claim(smaller)

    running = plain.submit("gate second", **whole, accounting_group_user="one")
    wait_for(lambda: f"{running}.0" in pool.starts())
    own = plain.submit(**whole, accounting_group_user="one")
    assert reuses()
    other = plain.submit(**whole, accounting_group_user="other")
    wait_for(lambda: not reuses())
    pool.let_passes_go_by(3)
    pool.open_gate("second")
    assert claim(running) not in (claim(own), claim(other))


def test_a_shell_in_a_job_is_its_owners(plain):
    pool, user = plain.pool, plain.pool.run("id", "-un").strip()
    require(shutil.which("ssh"), "needs OpenSSH's client")
    pool.run("sh", "-c", "cd; echo '. ~/.bashrc' >.profile; echo 'export FROM=bashrc' >.bashrc")
    ask, wanted = 'echo "<$(whoami) $USER $HOME $FROM>"\n', f"<{user} {user} {plain.home} bashrc>"
    bash = {"SHELL": "/bin/bash"}
    assert wanted in pool.run("sh", "-c", "cd; condor_submit -i", stdin=ask, env=bash)
    job = plain.submit("gate shell")
    assert wanted in pool.run("condor_ssh_to_job", "-auto-retry", f"{job}.0", stdin=ask, env=bash)
    pool.open_gate("shell")
    plain.done(job)
