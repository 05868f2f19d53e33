"""A personal HTCondor from the local pool's own binaries, with none of our job policy. A benchmark uses it too."""

import contextlib
import subprocess
from pathlib import Path

from condor_mesos.local import processes
from condor_mesos.local.install import install
from condor_mesos.local.pool import Pool, account, as_user
from tests.harness import wait_for

CONFIG = """
RELEASE_DIR = {release}
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {folder}
LOCAL_CONFIG_DIR =
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCK)
CONDOR_IDS = {user.pw_uid}.{user.pw_gid}
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
FILETRANSFER_PLUGINS = $(LIBEXEC)/curl_plugin, $(LIBEXEC)/data_plugin

# It listens on the loopback, to its own account.
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = localhost
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
COLLECTOR_HOST = 127.0.0.1:{port}
SHARED_PORT_PORT = {port}
UID_DOMAIN = personal
FILESYSTEM_DOMAIN = personal
TRUST_UID_DOMAIN = true
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_ENCRYPTION = REQUIRED
SEC_DEFAULT_INTEGRITY = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
OWN = {user.pw_name}@*, condor@*, *@matchsession
ALLOW_READ = $(OWN)
ALLOW_WRITE = $(OWN)
ALLOW_DAEMON = $(OWN)
ALLOW_NEGOTIATOR = $(OWN)
ALLOW_ADMINISTRATOR = $(OWN)

# It leaves the host alone, and calls nobody.
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
PREEN =
RunBenchmarks = false
STARTD_DETECT_GPUS = false
MOUNT_UNDER_SCRATCH =
DOCKER =
SINGULARITY =
JAVA =

NUM_CPUS = {cpus}
MEMORY = 8192
NUM_SLOTS_TYPE_1 = 1
SLOT_TYPE_1 = 100%
SLOT_TYPE_1_PARTITIONABLE = true

NEGOTIATOR_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 0
NEGOTIATOR_MIN_INTERVAL = 0
SCHEDD_MIN_INTERVAL = 0
SCHEDD_INTERVAL = 2
UPDATE_INTERVAL = 10
DAGMAN_USE_STRICT = 0
"""


class Personal:
    """Has the part of `LocalPool` that runs a user's commands."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.pool = Pool.create(self.folder / "personal")
        self.release = install().condor
        self.pool.paths = [str(self.release / "bin")]
        self.shared = self.folder / "shared"

    @contextlib.contextmanager
    def running(self, cpus, config=""):
        self.shared.mkdir()
        self.pool.make_home()
        state = self.pool.hand_over(self.pool.folder("condor"))
        for name in ("log", "spool", "execute", "lock"):
            (state / name).mkdir()
            self.pool.hand_over(state / name)
        values = {"release": self.release, "folder": state, "user": account(), "port": self.pool.port("condor")}
        self.pool.write("etc/condor.conf", CONFIG.format(cpus=cpus, **values) + config)
        # Its jobs would inherit the signals that the tests' caller ignores.
        command = ["env", "--default-signal", *as_user([str(self.release / "sbin/condor_master"), "-f"])]
        environment = {"CONDOR_CONFIG": str(self.pool.condor_config)}
        try:
            processes.spawn(self.pool, processes.Service("condor-master", command, bool, environment))
            for daemon in ("-schedd", "-startd"):
                wait_for(lambda daemon=daemon: self.attempt("condor_status", daemon, "-af", "Name").stdout, interval=1)
            yield self
        finally:
            processes.end_all(self.pool.id)

    def attempt(self, *command, stdin=None):
        environment = self.pool.user_environment()
        command = as_user([str(part) for part in command])
        return subprocess.run(command, input=stdin, cwd=self.folder, env=environment, capture_output=True, text=True)
