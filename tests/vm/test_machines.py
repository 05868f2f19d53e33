"""What containers cannot show: a kernel's own NFS, AppArmor and cgroups, and disks that grow or come late.

It is the story of one stack. Its VMs are emulated, so each login is costly.
"""

import re
import time

import pytest

from tests import programs
from tests.cluster.site import BOOTED, SMALLEST, Site, output
from tests.harness import wait_for
from tests.vm import storage
from tests.vm.asking import DATA, PATIENCE, ending, shell, wait_in

MENDED_WITHIN = 60
SCRATCH = "/var/lib/condor-mesos/scratch"
DATA_GIB, GROWN_GIB = 2, 4


@pytest.fixture(scope="module")
def site(cloud, tmp_path_factory):
    site = Site(cloud, tmp_path_factory.mktemp("site"))
    site.set(
        **BOOTED | SMALLEST | {"number_of_slaves": 1, "boot_timeout": 3000},
        master_flavor="m1.small",
        schedd_flavor="m1.small",
        slave_flavor="m1.medium",
        data_volume_size=DATA_GIB,
        home_quota=f"{storage.QUOTA_MIB} MB",
        scratch_volume_size=10,
        number_of_wn_instances=1,
        cvmfs_repositories=[],
    )
    output(site.deploy())
    return site


@pytest.fixture(scope="module")
def ada(site):
    return site.add_user("ada")


@pytest.fixture(scope="module")
def grace(site):
    return site.add_user("grace")


def disk_at(node, folder):
    """The kind of file system there, the serial of the block device that holds it, and its size in whole GiB."""
    device, kind, size = shell(node, f"findmnt --noheadings --bytes --output=SOURCE,FSTYPE,SIZE {folder}").split()
    return kind, shell(node, f"lsblk --noheadings --output=SERIAL {device}"), round(int(size) / 2**30)


def serial_of_volume(site, name):
    (volume,) = site.servers()[name].attached_volumes
    return volume.id[:20]


def reboot_without_volume(site, name, *services):
    """Returns the node once it has booted, and systemd has given up on the volume and on the services that need it."""
    node, boot_id = site.node(name), ("cat", "/proc/sys/kernel/random/boot_id")
    before = output(node.run(*boot_id))
    node.hold_volumes()
    site.sdk.compute.reboot_server(node.id, "SOFT")
    wait_for(lambda: site.servers()[name].status == "ACTIVE", PATIENCE, interval=2)
    assert "reboot: Power down" in node.console(), "It did not shut down in good order."
    assert wait_for(lambda: node.run(*boot_id).stdout.strip(), PATIENCE, interval=5) != before
    node.run("systemctl", "is-system-running", "--wait", timeout=PATIENCE)
    serial, journal = serial_of_volume(site, name), shell(node, "journalctl --boot _PID=1")
    assert re.search(f"Timed out waiting for device .*{serial}", journal)
    assert "active" not in node.run("systemctl", "is-active", *services).stdout.split()
    return node


def seconds_to_mend(node, condition):
    began = time.monotonic()
    node.release_volumes()
    wait_in(node, condition, 5 * MENDED_WITHIN)
    return time.monotonic() - began


def each_node_has_its_own_kernel_with_cgroups_v2_and_no_failed_unit(site):
    script = "systemd-detect-virt; stat --file-system --format=%T /sys/fs/cgroup; uname -r; systemctl is-system-running"
    for node in map(site.node, ("master-0", "schedd", "agent-0")):
        machine, cgroups, kernel, state = node.run("sh", "-c", script).stdout.split()
        assert (machine, cgroups) == ("qemu", "cgroup2fs")
        assert kernel.endswith("-cloud-amd64")
        assert state == "running", shell(node, "systemctl --failed")


def docker_runs_from_its_own_unit_with_its_data_on_the_scratch_volume(site):
    agent = site.node("agent-0")
    unit = shell(agent, "systemctl show --value --property=FragmentPath docker")
    assert shell(agent, f"dpkg-query --search {unit}").startswith("docker.io:")
    assert shell(agent, "docker info --format '{{.DockerRootDir}}'") == f"{SCRATCH}/docker"
    assert disk_at(agent, SCRATCH) == ("ext4", serial_of_volume(site, "agent-0"), 10)


def a_job_is_confined_by_apparmor_and_a_cgroup_and_writes_to_its_home_over_nfs(site, ada):
    script = """echo written >~/mine
        cat /proc/self/attr/current /sys/fs/cgroup/memory.max
        stat --file-system --format=%T /sys/fs/cgroup ~"""
    site.submit("home", script, **ada)
    profile, memory_limit, cgroups, home = site.result("home", PATIENCE, **ada).splitlines()
    assert (profile, cgroups, home) == ("docker-default (enforce)", "cgroup2fs", "nfs")
    assert memory_limit.isdigit()
    assert shell(site.node("schedd"), f"cd {DATA}/home/ada; stat --format=%U mine; cat mine") == "ada\nwritten"


def shared_pages_count_once_and_a_job_over_its_memory_is_released_by_its_own_rule(site, ada):
    site.submit("forks", programs.forks(300, children=8, seconds=20), "request_memory = 1 GB", **ada)
    rules = (f"{name} = {value}" for name, value in programs.GROWING_REQUEST.items())
    grows = site.submit("grows", f"{programs.holds(300)}\necho $?", *rules, **ada)
    assert (site.result("forks", PATIENCE, **ada), site.result("grows", PATIENCE, **ada)) == ("8", "0")
    assert ending(site, grows) == "4 0 2 34"


def only_the_job_that_fills_shared_memory_is_held_and_its_file_goes(site, ada):
    """Together they would take more than the worker has."""
    keep = "kept = b'x' * 1600 * 2**20; open('large.full', 'w'); input()"
    wait = "until [ -e large.go ]; do sleep 2; done; echo"
    large = f'echo mine >/dev/shm/kept; ({wait}) | python3 -c "{keep}"; ls /dev/shm; cat /dev/shm/kept'
    site.submit("large", large, "request_memory = 2000", **ada)
    wait_in(site.node("schedd"), "[ -e /home/ada/large.full ]")
    hog = site.submit("hog", "head -c 2600M /dev/zero >/dev/shm/hog", "request_memory = 500", **ada)
    assert re.fullmatch(r"5 \S+ 1 34", ending(site, hog))
    wait_in(site.node("agent-0"), "docker exec $(docker ps --quiet) test ! -e /dev/shm/hog")
    output(site.ssh(f"condor_rm {hog}; touch large.go", **ada))
    assert site.result("large", PATIENCE, **ada).split() == ["kept", "mine"]


def two_jobs_share_a_core_equally_and_leave_no_process_and_mpirun_binds_none(site, ada):
    for threads in (1, 4):
        launch = f"{programs.ALLOWED_CORES}; mpirun -n 1 {programs.ALLOWED_CORES}; touch spin{threads}.ready"
        site.submit(
            f"spin{threads}", f"{launch}\n{programs.spins(threads, 30, 'spin.go')}\nsetsid -f sleep 6000", **ada
        )
    wait_in(site.node("schedd"), "[ -e /home/ada/spin1.ready -a -e /home/ada/spin4.ready ]")
    wait_in(site.node("agent-0"), "[ $(pgrep -cfx 'python3 -') = 2 ]")
    output(site.ssh("touch spin.go", **ada))
    (*cores, one), (*more_cores, four) = (site.result(f"spin{count}", PATIENCE, **ada).splitlines() for count in (1, 4))
    assert {*cores, *more_cores} == {"Cpus_allowed_list:\t0-1"} and len(cores) == len(more_cores) == 2
    assert float(four) + float(one) > 15 and 0.75 < float(four) / float(one) < 1.33
    wait_in(site.node("agent-0"), "! pgrep -fx 'sleep 6000' && ! find /sys/fs/cgroup -name 'job-*' | grep .", 60)


def a_job_can_neither_leave_its_cgroup_nor_raise_a_limit_nor_pass_its_disk(site, ada):
    script = """own=$(cut -d/ -f2- /proc/self/cgroup)
        cat /sys/fs/cgroup/${own%/job/*}/pids.max /sys/fs/cgroup/$own/memory.max
        for file in $(find /sys/fs/cgroup -type f -writable); do echo "${file#/sys/fs/cgroup/$own/}"; done
        cat /var/lib/condor-mesos/tokens.d/token"""
    site.submit("limits", script, "request_memory = 128", **ada)
    fills = "fallocate -l 1G $_CONDOR_SCRATCH_DIR/large; sleep 6000"
    hog = site.submit("fills", fills, "request_disk = 50 MB", **ada)
    processes, memory, *writable = site.result("limits", PATIENCE, **ada).split()
    assert (processes, int(memory), set(writable)) == ("4096", 128 * 2**20, {"cgroup.procs", "cgroup.subtree_control"})
    assert re.fullmatch(r"5 \S+ 1 21", ending(site, hog))
    output(site.ssh(f"condor_rm {hog}", **ada))


def deploy_grows_the_data_volume_while_it_is_mounted(site):
    schedd, serial = site.node("schedd"), serial_of_volume(site, "schedd")
    mounted_at = "systemctl show --value --property=ActiveEnterTimestamp srv-pool.mount"
    before = shell(schedd, mounted_at)
    assert disk_at(schedd, DATA) == ("ext4", serial, DATA_GIB)
    site.set(data_volume_size=GROWN_GIB, home_quota=f"{storage.RAISED_QUOTA_MIB} MB")
    output(site.deploy())
    assert disk_at(schedd, DATA) == ("ext4", serial, GROWN_GIB)
    assert shell(schedd, mounted_at) == before


def a_job_outlasts_a_reboot_of_the_schedd_node_whose_data_volume_comes_late(site, ada):
    script = """exec 3>>~/progress; echo before >&3; touch ~/started
        until [ -e ~/go ]; do sleep 2; done; echo after >&3"""
    job = site.submit("long", script, **ada)
    wait_in(site.node("schedd"), "[ -e /home/ada/started ] && grep -q 'Job executing' /home/ada/long.log")

    schedd = reboot_without_volume(site, "schedd", "condor", "nfs-server")
    serving = "systemctl --quiet is-active nfs-server && mountpoint --quiet /home && condor_q -allusers"
    assert seconds_to_mend(schedd, serving) < MENDED_WITHIN

    output(site.ssh("touch go", **ada))
    site.result("long", PATIENCE, **ada)
    wait_for(lambda: site.job(job, "JobStatus") == "4", PATIENCE, interval=2)
    # HTCondor stores NumJobStarts only some minutes into a run, so the starts are counted in the job's log.
    assert (site.job(job, "ExitCode"), output(site.ssh("grep -c 'Job executing' long.log", **ada))) == ("0", "1")
    assert output(site.ssh("cat progress", **ada)).split() == ["before", "after"]


def an_agent_whose_scratch_volume_comes_late_after_a_reboot_rejoins_and_runs_a_job(site, ada):
    worker_image = "docker images --quiet"
    before = shell(site.node("agent-0"), worker_image)

    agent = reboot_without_volume(site, "agent-0", "docker", "mesos-agent")
    serving = "systemctl --quiet is-active docker && systemctl --quiet is-active mesos-agent"
    assert seconds_to_mend(agent, serving) < MENDED_WITHIN

    site.submit("again", "cat /proc/self/attr/current ~/mine", **ada)
    assert site.result("again", PATIENCE, **ada).splitlines() == ["docker-default (enforce)", "written"]
    assert shell(agent, worker_image) == before


def a_job_in_its_own_image_has_the_same_limits(site, ada):
    site.set(container_jobs=True)
    output(site.deploy())
    build = """tools=$(echo /bin/{bash,cat,fallocate,head,setsid,sleep,tail}); mkdir -p image/{etc,dev,proc,sys,tmp}
        cp -L --parents $tools $(ldd $tools | grep -o '/[^ ]* (' | cut -d' ' -f1 | sort -u) image
        echo 'Only in the image' >image/etc/os-release"""
    output(site.ssh(build, **ada))
    contained = ("container_image = image/", "request_memory = 128")
    script = """cat /etc/os-release; before=$(cat /proc/self/cgroup); shopt -s globstar
        for file in /sys/fs/cgroup/**/{cgroup.procs,memory.max,pids.max}; do echo 0 2>/dev/null >$file; done
        [ "$before" = "$(cat /proc/self/cgroup)" ] && echo stayed
        cat /var/lib/condor-mesos/tokens.d/token; setsid -f sleep 6000; exit 137"""
    inside = site.submit("inside", script, *contained, **ada)
    hogs = {
        site.submit("memory", "exec tail /dev/zero", *contained, **ada): 34,
        site.submit("shm", "exec head -c 600M /dev/zero >/dev/shm/hog", *contained, **ada): 34,
        site.submit("disk", "fallocate -l 1G /tmp/large; sleep 6000", *contained, "request_disk = 50 MB", **ada): 21,
    }
    assert site.result("inside", PATIENCE, **ada).splitlines() == ["Only in the image", "stayed"]
    assert ending(site, inside).startswith("4 137 1")
    for hog, code in hogs.items():
        assert re.fullmatch(rf"5 \S+ 1 {code}", ending(site, hog))
    left = "docker exec $(docker ps --quiet) find /dev/shm/hog /tmp/large 2>/dev/null | grep ."
    wait_in(site.node("agent-0"), f"! pgrep -fx 'sleep 6000' && ! {left}", 60)


@pytest.mark.timeout(3600)
def test_the_life_of_a_stack_of_virtual_machines(story):
    story(
        each_node_has_its_own_kernel_with_cgroups_v2_and_no_failed_unit,
        docker_runs_from_its_own_unit_with_its_data_on_the_scratch_volume,
        a_job_is_confined_by_apparmor_and_a_cgroup_and_writes_to_its_home_over_nfs,
        shared_pages_count_once_and_a_job_over_its_memory_is_released_by_its_own_rule,
        only_the_job_that_fills_shared_memory_is_held_and_its_file_goes,
        two_jobs_share_a_core_equally_and_leave_no_process_and_mpirun_binds_none,
        a_job_can_neither_leave_its_cgroup_nor_raise_a_limit_nor_pass_its_disk,
        storage.two_users_edit_one_file_in_project_from_jobs,
        storage.a_user_at_their_quota_is_told_and_stops_nobody_else,
        storage.a_user_who_makes_files_without_end_leaves_some_to_the_others,
        storage.the_status_warns_before_one_user_fills_the_volume_and_the_other_works_on,
        storage.the_queue_and_the_ledger_work_on_when_no_user_can_write,
        deploy_grows_the_data_volume_while_it_is_mounted,
        storage.a_larger_volume_and_quota_end_the_problems,
        a_job_outlasts_a_reboot_of_the_schedd_node_whose_data_volume_comes_late,
        storage.the_folder_the_quota_and_the_reserve_outlast_a_reboot,
        an_agent_whose_scratch_volume_comes_late_after_a_reboot_rejoins_and_runs_a_job,
        a_job_in_its_own_image_has_the_same_limits,
    )
