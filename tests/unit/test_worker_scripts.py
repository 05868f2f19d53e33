"""The scripts that run in a worker's image, under each shell that an image may have as `sh`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from condor_mesos import executor

SCRIPTS = Path(executor.__file__).parent
TEMPLATE = "condor_ssh_to_job_sshd_config_template"


@pytest.fixture(params=["dash", "bash"])
def sh(request, tmp_path):
    """Bash behaves differently under this name."""
    (link := tmp_path / "sh").symlink_to(shutil.which(request.param))
    return link


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def configuration(sh, folder_on_path):
    """Runs entry.sh with no `readlink` on the PATH, and returns what condor_master was given."""
    given, tools = sh.parent / "input", sh.parent / "tools"
    for name in ("token", "config", "exports"):
        write(given / name)
    shutil.copy(SCRIPTS / "entry.sh", given)
    tools.mkdir()
    for tool in ("cat", "chmod", "ls", "mkdir"):
        (tools / tool).symlink_to(shutil.which(tool))
    os.mkfifo(given / "life")
    os.mkfifo(given / "news")
    with (given / "life").open("r+b", buffering=0), (sh.parent / "output").open("w+") as output:
        command = [sh, given / "entry.sh", sh.parent / "home", sh.parent / "log"]
        subprocess.run(command, env={"PATH": f"{folder_on_path}:{tools}"}, stdout=output, check=True, timeout=30)
        output.seek(0)
        return dict(line.split(" = ") for line in output.read().splitlines() if " = " in line)


@pytest.mark.parametrize("libraries", ["lib/condor", "lib64/condor"])
def test_htcondor_is_found_through_links_to_its_master_and_to_its_folder(sh, tmp_path, libraries):
    root = tmp_path / "opt/a release"
    write(root / "usr/sbin/condor_master", '#!/bin/sh\ncat "$CONDOR_CONFIG"\n')
    template = write(root / "usr" / libraries / TEMPLATE)
    (root / "sbin").symlink_to("usr/sbin")
    (tmp_path / "opt/current").symlink_to(root / "sbin/condor_master")
    (tmp_path / "local/bin").mkdir(parents=True)
    (tmp_path / "local/bin/condor_master").symlink_to("../../opt/current")

    found = configuration(sh, tmp_path / "local/bin")
    assert (found["RELEASE_DIR"], found["SSH_TO_JOB_SSHD_CONFIG_TEMPLATE"]) == (str(root / "usr"), str(template))
