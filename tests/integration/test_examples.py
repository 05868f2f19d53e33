"""The folders of `examples/`, run as they are in the home of a pool that starts with no worker."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import LocalPool, wait_for
from tests.integration import registry
from tests.integration.conftest import QUICK, require

EXAMPLES = Path(__file__).parents[2] / "examples"
LOCK = Path(__file__).with_name("workflows.lock")
SITE = {"SITE": 'the "north" `site`\'s $HOME'}


@pytest.fixture(scope="module")
def running(docker, tmp_path_factory):
    require(shutil.which("micromamba"), "needs micromamba, for Apptainer and a conda environment")
    pool = LocalPool(tmp_path_factory.mktemp("local"))
    try:
        yield pool.up(**QUICK, agents=1, agent_gpus=1, container_jobs=True, worker_environment=SITE)
    finally:
        pool.down()


@pytest.fixture
def pool(running):
    yield running
    wait_for(lambda: not running.queue())
    running.wait_until_empty()


@pytest.fixture(scope="module")
def programs(running):
    prefix = running.pool.home / "envs/work"
    create = f"micromamba create --yes --prefix {prefix} --file {EXAMPLES}/environment/environment.yml"
    own = os.environ | dict.fromkeys(("HOME", "MAMBA_ROOT_PREFIX"), str(running.folder / "mamba"))
    subprocess.run(create.split(), env=own, check=True, capture_output=True)
    subprocess.run([prefix / "bin/pip", "install", "--no-deps", "-r", LOCK], check=True, capture_output=True)
    return prefix / "bin"


def example(pool, name, command, home=None):
    """Returns its folder, and what the command printed."""
    folder = (home or pool.pool.home) / name
    pool.run("cp", "-r", EXAMPLES / name, folder)
    return folder, pool.run("sh", "-ec", f'cd "$0"; {command}', folder)


def submit(pool, name, variables="", home=None):
    return example(pool, name, f"condor_submit {variables} job.sub; condor_wait -wait 90 job.log", home)[0]


def test_the_plain_jobs(pool):
    user = pool.run("id", "-un").strip()
    assert (
        submit(pool, "first-job") / "job.out"
    ).read_text() == f"Hello, world, from {user} in {pool.pool.home}/first-job\n"
    assert (submit(pool, "many-jobs") / "1001.out").read_text() == "1001: 7 11 13\n"
    assert (submit(pool, "gpu") / "job.out").read_text().startswith("This job has GPU-1")
    elsewhere = submit(pool, "first-job", home=pool.folder)
    assert f"from {user} in /var/lib/condor-mesos/execute/" in (elsewhere / "job.out").read_text()


def test_listed_files_are_transferred_in_the_home_too(pool):
    (pool.pool.home / "data").mkdir()
    (pool.pool.home / "data/in.csv").write_text("1,2\n")
    job = pool.submit(
        executable="/bin/cp",
        transfer_executable="false",
        arguments="in.csv out.csv",
        initialdir=pool.pool.home,
        transfer_input_files="data/in.csv",
    )
    wait_for(lambda: pool.history(job))
    assert (pool.pool.home / "out.csv").read_text() == "1,2\n"


def test_dagman(pool):
    folder, _ = example(pool, "dag", "condor_submit_dag sum.dag; condor_wait -wait 120 sum.dag.dagman.log")
    assert (folder / "total.out").read_text() == "500500\n"


def test_a_conda_environment_and_the_bindings(pool, programs):
    assert (submit(pool, "environment") / "job.out").read_text().endswith(f"runs the Python in {programs.parent}\n")
    assert example(pool, "bindings", f"{programs}/python submit.py")[1] == "{'shrinks': 7, 'to': 2, 'zero': 4}\n"


def test_snakemake(pool, programs):
    folder, _ = example(pool, "snakemake", f"{programs}/snakemake --profile .")
    assert (folder / "table.txt").read_text() == "1\t1\n4\t8\n9\t27\n"
    assert len(pool.ads("condor_history", "-constraint", f'Iwd == "{folder}" && ExitCode == 0')) == 3


def test_dask(pool, programs):
    assert example(pool, "dask", f"{programs}/python squares.py")[1] == "328350\n"


def test_parsl_with_no_memory_given(pool, programs):
    assert example(pool, "parsl", f"PATH={programs}:$PATH python sizes.py")[1] == "419430400\n"


def test_a_container_job_sees_the_files_of_a_folder_a_sif_file_or_a_registrys_image(pool):
    images = pool.pool.home / "images"
    keeper = pool.submit("gate containers")
    (worker,) = wait_for(lambda: pool.starts() and pool.workers())
    script = (
        f"mkdir -p {images}/folder; cd {images}/folder; mkdir etc dev proc sys tmp\n"
        "echo 'Only in the image' >etc/os-release\n"
        "cp -L --parents /bin/cat /bin/sh /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/libc.so.6 .\n"
        "cd ..; apptainer build one.sif folder\n"
        f"chown -R {images.parent.stat().st_uid} ."
    )
    pool.docker("exec", worker, "sh", "-ec", script)
    shutil.copy(images / "one.sif", pool.folder / "far.sif")
    shutil.copytree(images / "folder", pool.folder / "far")

    with registry.serving(images / "folder") as (name, requests):
        ways = {
            "folder": f"container_image = {images}/folder/",
            "relative": "container_image = images/one.sif",
            "absolute": f"container_image = {images}/one.sif",
            "sent": f"container_image = {pool.folder}/far.sif",
            "sent-folder": f"container_image = {pool.folder}/far/",
            "fetched": f"container_image = docker://{name}",
            "converted": f"universe = docker\ndocker_image = {name}",
        }
        for way, lines in ways.items():
            common = "executable = /bin/cat\ntransfer_executable = false\narguments = /etc/os-release\nlog = all.log"
            description = f"{lines}\n{common}\noutput = {way}.out\nerror = {way}.err\nrequest_memory = 256\nqueue"
            pool.run("sh", "-c", "cd; condor_submit", stdin=description)
        pool.run("condor_wait", "-wait", 90, pool.pool.home / "all.log")
    results = {way: "".join((images.parent / f"{way}.{end}").read_text() for end in ("out", "err")) for way in ways}
    assert results == dict.fromkeys(ways, "Only in the image\n")
    assert (submit(pool, "container", f"image={images}/one.sif") / "job.out").read_text() == "Only in the image\n"
    unpacked = pool.docker("exec", worker, "sh", "-c", "ls -d /var/lib/condor-mesos/images/*/*/").split()
    assert (len(unpacked), len([path for path in requests if "/blobs/" in path])) == (2, len(registry.PARTS))

    with registry.serving(images / "folder", ["/bin/sh", "-c", 'SET=there exec "$@"', "entry"]) as (name, _):
        for override, wanted in (("false", "there $(text)\n"), ("true", "$(text)\n")):
            arguments = "\"-c 'echo $SET $0' '$(DOLLAR)(text)'\""
            docker = {"universe": "docker", "docker_image": name, "docker_override_entrypoint": override}
            job = pool.submit(executable="/bin/sh", transfer_executable=False, arguments=arguments, **docker)
            wait_for(lambda job=job: pool.history(job))
            assert pool.output(job) == wanted
        environments = {
            "HOME=/old style;SITE=own": "own/old style",
            "\"A='1 HOME=/no ' HOME='/it''s mine' OTHER_HOME=/no\"": f"{SITE['SITE']}1 HOME=/no /it's mine",
            "OTHER_HOME=/no": f"{SITE['SITE']}/var/lib/condor-mesos/execute/dir_",
        }
        asks = {"executable": "/bin/sh", "transfer_executable": False, "arguments": "\"-c 'echo $SITE$A$HOME'\""}
        jobs = [pool.submit(environment=environment, **asks, **docker) for environment in environments]
        wait_for(lambda: all(map(pool.history, jobs)))
        assert [pool.output(job).rstrip("\n0123456789") for job in jobs] == list(environments.values())
    assert (
        "network" in pool.attempt("condor_submit", stdin=pool.description(**docker, docker_network_type="none")).stderr
    )

    missing = pool.submit(container_image=f"{images}/none.sif")
    assert "container image" in wait_for(lambda: pool.queue(missing)[0].get("HoldReason"))
    pool.run("condor_rm", missing)
    pool.open_gate("containers")
    pool.finished(keeper)


def test_interactive_jobs_and_ssh_into_a_job_from_an_empty_pool(pool):
    require(shutil.which("ssh"), "needs OpenSSH's client")
    said = pool.run("sh", "-c", "cd; condor_submit -i", stdin='echo "$(ls /.dockerenv) at $PWD"\n')
    assert f"/.dockerenv at {pool.pool.home}\n" in said
    pool.wait_until_empty()

    job = pool.submit("echo kept >/dev/shm/mine; touch ready; gate ssh; cat /dev/shm/mine")
    look = "until [ -e ready ]; do sleep 0.2; done; cat /dev/shm/mine"
    assert pool.run("condor_ssh_to_job", "-auto-retry", f"{job}.0", look).endswith("kept\n")
    pool.open_gate("ssh")
    pool.finished(job)
    assert pool.output(job) == "kept\n"
