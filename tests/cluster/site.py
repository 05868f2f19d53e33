"""An operator's folder and stack on the test cloud, driven with the commands that the guide gives."""

import contextlib
import json
import os
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from tests.cluster.rig.plane.control import RigError
from tests.cluster.rig.plane.layout import IMAGE_PROPERTY
from tests.harness import CLI, wait_for

BOOTED = {"ssh_key_name": "test", "server_image": "prebuilt", "boot_timeout": 600}
BLANK = BOOTED | {"server_image": "blank"}  # Servers that exist for Nova, and boot nothing.
SMALLEST = {"network": "private", "number_of_loadbalancers": 0, "number_of_slaves": 0}


def output(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def refusal(result):
    assert result.returncode == 1, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout + result.stderr


class Site:
    def __init__(self, cloud, folder):
        self.cloud, self.folder, self.name = cloud, Path(folder), f"pool{secrets.token_hex(2)}"
        self.sdk, self.parameters = cloud.connect(), {}
        self.environment = cloud.environment() | {
            "CONDOR_MESOS_STACK": self.name,
            "CONDOR_MESOS_IDENTITY": str(cloud.key),
            "XDG_CONFIG_HOME": str(self.folder / "config"),
        }
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{self.environment['PATH']}"
        self.begin()

    def begin(self):
        output(self.cli("init", "."))

    def by_credential(self, **options):
        """The environment with a new, restricted application credential as its only login."""
        made = self.sdk.identity.create_application_credential(
            self.sdk.current_user_id, secrets.token_hex(4), **options
        )
        return {name: value for name, value in self.environment.items() if not name.startswith("OS_")} | {
            "OS_AUTH_URL": self.environment["OS_AUTH_URL"],
            "OS_AUTH_TYPE": "v3applicationcredential",
            "OS_APPLICATION_CREDENTIAL_ID": made.id,
            "OS_APPLICATION_CREDENTIAL_SECRET": made.secret,
        }

    def run(self, *command, **options):
        options = {"env": self.environment, "cwd": self.folder, "capture_output": True, "text": True} | options
        return subprocess.run(
            [*map(str, command)], **({} if "input" in options else {"stdin": subprocess.DEVNULL}) | options
        )

    def cli(self, *arguments, **options):
        return self.run(*CLI, *arguments, **options)

    def start(self, *arguments):
        """A command whose output the test reads while it runs."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*CLI, *arguments], env=self.environment, cwd=self.folder, text=True, **streams)

    def openstack(self, *arguments):
        return output(self.run("openstack", *arguments))

    def set(self, **parameters):
        self.parameters |= parameters
        (self.folder / "environment.yaml").write_text(yaml.safe_dump({"parameters": self.parameters}))

    def set_example(self, folder, **parameters):
        """Starts from the environment file that `init` wrote there."""
        example = yaml.safe_load((self.folder / folder / "environment.yaml").read_text())["parameters"]
        self.set(**{name: value for name, value in example.items() if value is not None} | parameters)

    def create(self, template="cluster.yaml", environment="environment.yaml"):
        result = self.run("openstack", "stack", "create", "--wait", "-t", template, "-e", environment, self.name)
        assert result.returncode == 0, self.stack().status_reason if self.stack() else result.stderr
        self.cloud.route_floating_ips()

    def deploy(self, *flags, play=False):
        return self.follow("deploy", *flags, play=play)

    def follow(self, *arguments, play=False):
        """Nodes would take a minute to look for news, so they are told to. With `play`, it reports for blank ones."""
        process, lines = self.start(*arguments), []
        for line in process.stdout:
            lines.append(line)
            if "nodes_ready: create in progress" in line:
                self.report_for_all() if play else self.prompt_nodes()
        return subprocess.CompletedProcess(process.args, process.wait(), "".join(lines), "")

    def prompt_nodes(self):
        for name in self.servers():
            with contextlib.suppress(RigError):  # It is still being made, or already going.
                self.node(name).run("systemctl", "start", "--no-block", "condor-mesos-node")

    def report_for_all(self):
        for name in self.servers():
            self.heat("POST", "resources/reports/signal", json={"id": name, "reason": f"{name}: played"})

    def heat(self, method, path, **options):
        stack = f"/stacks/{self.name}/{self.stack().id}"
        return self.sdk.orchestration.request(f"{stack}/{path}", method, raise_exc=True, **options)

    def stack(self):
        return next(iter(self.sdk.orchestration.stacks(name=self.name)), None)

    def output(self, key):
        return self.heat("GET", f"outputs/{key}").json()["output"]["output_value"]

    def servers(self):
        found = (server for server in self.sdk.compute.servers() if server.name.startswith(f"{self.name}-"))
        return {server.name.removeprefix(f"{self.name}-"): server for server in found}

    def server_ids(self):
        return {name: server.id for name, server in self.servers().items()}

    def node(self, name):
        return self.cloud.node(f"{self.name}-{name}")

    def inventory(self):
        network = self.sdk.network
        lists = (self.sdk.compute.servers, self.sdk.compute.server_groups, network.ports, network.networks)
        lists += (network.routers, network.ips, network.security_groups)
        return {(type(one).__name__, one.id) for listing in lists for one in listing()}

    def another_image(self, boots="prebuilt"):
        """The name of a new image in Glance, which boots as that one does."""
        options = {"disk_format": "raw", "container_format": "bare", IMAGE_PROPERTY: boots}
        return self.sdk.image.create_image(f"condor-mesos-{secrets.token_hex(3)}", data=bytes(1024), **options).name

    def credentials(self):
        return [one.id for one in self.sdk.identity.application_credentials(self.sdk.current_user_id)]

    def status(self):
        """Empty while no scheduler answers."""
        result = self.cli("status", "--json")
        return json.loads(result.stdout) if result.returncode == 0 else {}

    def login(self, user="manager", key=None):
        """With the command that the stack's output gives."""
        login = shlex.split(self.output("login").replace("manager@", f"{user}@"))
        options = ("-F/dev/null", "-oBatchMode=yes", "-oConnectTimeout=10", "-oStrictHostKeyChecking=accept-new")
        own = (f"-oUserKnownHostsFile={self.folder}/known_hosts", "-oIdentitiesOnly=yes", f"-i{key or self.cloud.key}")
        return [*login, *options, *own]

    def ssh(self, script, **login):
        return self.run(*self.login(**login), "bash -e", input=script)

    def add_user(self, name):
        """Returns their login."""
        output(self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name))
        assert f"ssh -p 31042 {name}@" in output(self.cli("user", "add", name, "--key", f"{name}.pub"))
        return {"user": name, "key": self.folder / name}

    def submit(self, name, script, *commands, **login):
        """Returns the job's id. Its output comes back as NAME.out."""
        lines = [f"executable = {name}.sh", f"output = {name}.out", f"error = {name}.err", f"log = {name}.log"]
        description = "\n".join(
            [*lines, *commands] if any("queue" in line for line in commands) else [*lines, *commands, "queue"]
        )
        files = f"echo {shlex.quote('#!/bin/bash' + chr(10) + script)} >{name}.sh; chmod +x {name}.sh"
        terse = output(self.ssh(f"{files}; echo {shlex.quote(description)} | condor_submit -terse", **login))
        return terse.split()[0]

    def job(self, job, attribute):
        """From the queue, or else from the history."""
        return self.ssh(
            f"condor_q {job} -af {attribute} | grep . || condor_history -limit 1 {job} -af {attribute}"
        ).stdout.strip()

    def wait_until_running(self, name, timeout=120):
        wait_for(lambda: self.ssh(f"grep 'Job executing' {name}.log").stdout, timeout, interval=1)

    def result(self, name, timeout=180, **login):
        return output(self.ssh(f"condor_wait -wait {timeout} {name}.log >&2; cat {name}.out", **login))

    def clear(self):
        self.sdk = self.cloud.connect()  # The old connection may have seen a catalog with no Heat.
        if stack := self.stack():
            self.sdk.orchestration.delete_stack(stack)
            wait_for(lambda: not self.stack(), 300, interval=1)
        for volume in self.sdk.block_storage.volumes():
            self.sdk.block_storage.delete_volume(volume)
        for image in [one for one in self.sdk.image.images() if one.name.startswith("condor-mesos-")]:
            self.sdk.image.delete_image(image)
        for credential in self.credentials():
            self.sdk.identity.delete_application_credential(self.sdk.current_user_id, credential)
