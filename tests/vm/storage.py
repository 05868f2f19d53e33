"""The story's steps on the data volume: /project, the quota, and a volume that fills."""

import json
from pathlib import Path

import pytest

from tests.cluster.site import output
from tests.harness import wait_for
from tests.vm.asking import DATA, PATIENCE, ending, shell, wait_in

EXAMPLE = Path(__file__).parents[2] / "examples/project"
MIB, QUOTA_MIB, RAISED_QUOTA_MIB = 2**20, 200, 400
NOTICED_WITHIN = 180
OURS = ("home_full", "volume_low", "volume_full", "volume_limits")
RUNNING = "systemctl show --property=MainPID,NRestarts condor-mesos-ledger; pgrep --oldest --exact condor_schedd"
# Smaller and smaller pieces, so that not a block is left.
FILL = 'for size in 64M 1M 4K; do while fallocate -l $size "$(mktemp -p {})"; do :; done; done 2>&1 | tail -1'


def status_with(site, *codes, saying=""):
    """The status and the messages of the volume's problems, once those are the ones given."""

    def look():
        status = site.status()
        found = {one["code"]: one["message"] for one in status.get("problems", ()) if one["code"] in OURS}
        said = " ".join([status.get("volume", {}).get("summary", ""), *found.values()])
        return "volume" in status and found.keys() == {*codes} and saying in said and (status, found)

    return wait_for(look, NOTICED_WITHIN, interval=3)


def listed(site):
    return {one["name"]: one for one in json.loads(output(site.cli("user", "list", "--json")))["users"]}


def submit_says(site, login):
    """What condor_submit says of a job that is held, and is removed at once."""
    held = "echo queue | condor_submit executable=/bin/true hold=true batch_name=probe 2>&1"
    return output(site.ssh(f"{held}; condor_rm -constraint 'JobBatchName == \"probe\"'", **login))


def runs_a_job(site, name, login):
    site.submit(name, f"head -c 5M /dev/zero >{name}.data && sync {name}.data && echo written", **login)
    assert site.result(name, PATIENCE, **login) == "written"


def two_users_edit_one_file_in_project_from_jobs(site, ada, grace):
    files = "".join(f"cat >{file.name} <<'END'\n{file.read_text()}END\n" for file in EXAMPLE.iterdir())
    example = (
        f"{files}chmod +x sign.sh; condor_submit job.sub >&2; condor_wait -wait {PATIENCE} job.log >&2; cat job.out"
    )
    assert output(site.ssh(example, **ada)) == "ada was here"
    assert output(site.ssh(example, **grace)) == "ada was here\ngrace was here"

    site.submit("first", "umask 077; mkdir /project/paper; echo ada >/project/paper/draft", **ada)
    site.result("first", PATIENCE, **ada)
    script = "echo grace >>draft; cat draft; stat --format='%U %G %a' draft; pwd; stat --file-system --format=%T ."
    site.submit("second", script, "initialdir = /project/paper", **grace)
    said = output(site.ssh(f"cd /project/paper; condor_wait -wait {PATIENCE} second.log >&2; cat second.out", **ada))
    assert said.splitlines() == ["ada", "grace", "ada pool.users 664", "/project/paper", "nfs"]


def a_user_at_their_quota_is_told_and_stops_nobody_else(site, ada, grace):
    before = shell(site.node("schedd"), RUNNING)
    output(site.ssh(f"fallocate -l {QUOTA_MIB * 93 // 100}M most", **ada))
    status_with(site, saying="or more of home_quota: ada.")

    script = "exec 2>/project/ada.err; dd if=/dev/zero of=rest bs=1M count=50 conv=fsync"
    assert ending(site, site.submit("rest", script, **ada)).startswith("4 1 1")
    assert "Disk quota exceeded" in output(site.ssh("cat /project/ada.err", **grace))
    assert ": ada. " in status_with(site, "home_full")[1]["home_full"]
    wait_for(lambda: "Your home is at its quota" in submit_says(site, ada), NOTICED_WITHIN, interval=3)
    assert "quota" not in submit_says(site, grace)

    # Neither the schedd nor the shadow can write this job's log.
    unlogged = f"{FILL.format('.')} >&2; echo queue | condor_submit -terse executable=/bin/true log=unwritten.log"
    assert ending(site, output(site.ssh(unlogged, **ada)).split()[0]).startswith("5 0 1")
    assert output(site.ssh("wc -c <unwritten.log", **ada)) == "0"
    runs_a_job(site, "beside", grace)
    users = listed(site)
    assert users["ada"]["home_quota_bytes"] == QUOTA_MIB * MIB
    # ext4 takes and frees blocks of its own as it writes a file out, so the use may settle a block or two away.
    assert users["ada"]["home_bytes"] == pytest.approx(QUOTA_MIB * MIB, abs=4 * 4096)
    assert 5 * MIB < users["grace"]["home_bytes"] < 6 * MIB
    assert shell(site.node("schedd"), RUNNING) == before


def a_user_who_makes_files_without_end_leaves_some_to_the_others(site, ada, grace):
    """Her limit rises every few seconds while there is room, so she goes on until the pool says that there is none."""
    script = """mkdir /project/many; cd /project/many; round=0
        until grep -q 'VolumeFull = Owner =!= "ada"$' /srv/pool/ledger/volume-rules.conf; do
            python3 -c 'import os, sys\nfor n in range(10**5): os.mknod(f"{sys.argv[1]}-{n}")' $((++round)) || sleep 1
        done 2>/dev/null"""
    output(site.ssh(script, **ada))
    status, found = status_with(site, "home_full", "volume_low", "volume_full")
    assert "of the files that it can" in found["volume_low"] and "no more room for ada," in found["volume_full"]
    assert (
        int(shell(site.node("schedd"), f"stat --file-system --format=%d {DATA}")) > status["volume"]["free_files"] > 0
    )
    runs_a_job(site, "few", grace)
    output(site.ssh("rm -r /project/many", **ada))
    status_with(site, "home_full")


def the_status_warns_before_one_user_fills_the_volume_and_the_other_works_on(site, ada, grace):
    script = "touch began; until [ -e go ]; do echo more >>diary || exit; sleep 2; done; echo whole"
    site.submit("through", script, **grace)
    wait_in(site.node("schedd"), "[ -e /home/grace/began ]")
    volume = status_with(site, "home_full")[0]["volume"]
    most = (volume["used_bytes"] + volume["free_bytes"]) * 88 // 100 - volume["used_bytes"]
    output(site.ssh(f"mkdir /project/large; fallocate -l {most} /project/large/most", **ada))
    assert "ada has the most" in status_with(site, "home_full", "volume_low")[1]["volume_low"]
    assert "The data volume is 8" in output(site.cli("status"))

    script = f"""cd /project/large; echo '{FILL.format(".")}' >fill.sh
        echo queue | condor_submit -terse executable=/bin/bash arguments=fill.sh"""
    assert ending(site, output(site.ssh(script, **ada)).split()[0]).startswith("4 0 1")
    assert "no more room for ada," in status_with(site, "home_full", "volume_low", "volume_full")[1]["volume_full"]
    wait_for(lambda: "no more room for you" in submit_says(site, ada), NOTICED_WITHIN, interval=3)
    runs_a_job(site, "after", grace)
    output(site.ssh("touch go", **grace))
    assert site.result("through", PATIENCE, **grace) == "whole"
    assert listed(site)["ada"]["project_bytes"] > most


def the_queue_and_the_ledger_work_on_when_no_user_can_write(site, grace):
    """An account with no limit stands for several users who fill the volume in the same moment."""
    schedd = site.node("schedd")
    before = shell(schedd, RUNNING)
    fill = f"install -d -o nobody {DATA}/rest; runuser -u nobody -- sh -c '{FILL.format(f'{DATA}/rest')}'"
    assert "No space left" in shell(schedd, fill)
    status_with(site, "home_full", "volume_low", "volume_full", saying="No user can write")

    spooled = "echo queue | condor_submit -spool executable=/bin/true transfer_input_files=input"
    assert site.ssh(f"cd $(mktemp -d); head -c 20M /dev/zero >input; {spooled}", **grace).returncode
    size = f"stat --format=%s {DATA}/spool/job_queue.log"
    written = int(shell(schedd, size))
    script = """cd $(mktemp -d); echo 'queue 500' | condor_submit executable=/bin/true hold=true batch_name=large >&2
        condor_rm -constraint 'JobBatchName == "large"' >&2
        echo queue | condor_submit -terse executable=/bin/echo arguments=ran output=out"""
    job = output(site.ssh(script, **grace)).split()[0]
    assert ending(site, job).startswith("4 0 1")
    assert int(shell(schedd, size)) > written + 4096
    wait_for(lambda: site.cli("report", job).returncode == 0, NOTICED_WITHIN, interval=3)
    assert shell(schedd, RUNNING) == before
    assert {one["code"] for one in site.status()["problems"]} == {"home_full", "volume_low", "volume_full"}


def a_larger_volume_and_quota_end_the_problems(site, ada):
    status_with(site)
    wait_for(lambda: "WARNING" not in submit_says(site, ada), NOTICED_WITHIN, interval=3)
    runs_a_job(site, "again-in-room", ada)
    unlogged = output(site.ssh("condor_q -hold -af ClusterId | tail -1", **ada))
    assert ending(site, output(site.ssh(f"condor_release {unlogged} >&2; echo {unlogged}", **ada))).startswith("4 0 1")
    assert "Normal termination" in output(site.ssh("cat unwritten.log", **ada))


def the_folder_the_quota_and_the_reserve_outlast_a_reboot(site, ada):
    wait_for(lambda: listed(site)["ada"]["home_quota_bytes"] == RAISED_QUOTA_MIB * MIB, NOTICED_WITHIN, interval=3)
    assert "Disk quota exceeded" in site.ssh(f"fallocate -l {RAISED_QUOTA_MIB}M over; true", **ada).stderr
    assert output(site.ssh("rm over; head -1 /project/visitors.txt", **ada)) == "ada was here"
    options = f"/proc/fs/ext4/$(basename $(findmnt --noheadings --output=SOURCE {DATA}))/options"
    assert shell(site.node("schedd"), f"grep -x resuid=$(id -u condor) {options}")
    status_with(site)
