"""`condor-mesos-launch`, which every member of a parallel job runs. It needs only Python 3.9 and `condor_chirp`.

Member 0 leaves its address and a new key in the job's spool folder, which only the job's owner can read. The others
fetch that and report to it. Each of them then takes the place of an ssh server, for callers that have the key.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import json
import os
import queue
import re
import secrets
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

HELP = """Runs COMMAND in a job of the parallel universe, once every member of the job has come this far.

mpirun and mpiexec run on the first member alone, and reach the cores of all members without ssh.
Any other command runs on every member, with NODE_RANK, NODE_COUNT, MASTER_ADDR and MASTER_PORT set,
and with the variables from which torchrun takes them."""
EXAMPLE = "Example: condor-mesos-launch mpirun ./simulation input.dat"
MPI_LAUNCHER = re.compile(r"(mpirun|mpiexec|orterun|prterun)(\.\w+)?")
FIRST_PORT, PORTS = 30000, 31000  # These are open among the workers.
REMOTE = "condor-mesos-rsh"  # Under this name, the program is the stand-in for ssh.
MEMBERS = "CONDOR_MESOS_MEMBERS"
SIOCGIFADDR = 0x8915
GRACE = 10  # Seconds for which a command may outlive a member that has failed.
BROKEN = (OSError, EOFError, AuthenticationError)


class LaunchError(Exception):
    pass


def send(connection: Connection, message: object) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Connection) -> Any:
    return json.loads(connection.recv_bytes())


def in_background(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def listen(address: str, key: bytes, serve: Callable[[Connection], None]) -> int:
    """Returns the port. Each caller has a thread, so that one that stays silent keeps no other waiting."""
    server = socket.create_server((address, 0), backlog=1024)

    def admit(caller: socket.socket) -> None:
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
        with contextlib.suppress(*BROKEN):
            deliver_challenge(connection := Connection(caller.detach()), key)
            answer_challenge(connection, key)
            serve(connection)

    def accept() -> None:
        while True:
            in_background(admit, server.accept()[0])

    in_background(accept)
    return int(server.getsockname()[1])


def interface_of(address: str) -> str:
    """Left to choose, MPI and PyTorch may pick Docker's bridge, which has the same address on every machine."""
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                if fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("256s", name.encode()))[20:24] == socket.inet_aton(
                    address
                ):
                    return name
    return "lo"


def read_ad(variable: str) -> dict[str, str]:
    return dict(re.findall(r'^(\w+) = "?(.*?)"?$', Path(os.environ[variable]).read_text("latin-1"), re.M))


def chirp(*arguments: str, text: str = "") -> str:
    program = Path(__file__).with_name("condor_chirp")
    result = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
    if result.returncode:
        raise OSError(f"condor_chirp failed: {result.stderr.strip()}")
    return result.stdout


def publish(file: str, value: object) -> str:
    return chirp("put", "-mode", "cwt", "-perm", "600", "-", file, text=json.dumps(value))


def end_file(job: dict[str, str]) -> str:
    return f"{job['RemoteSpoolDir']}/ended.{job.get('NumShadowStarts')}"


def report_end() -> int:
    """HTCondor runs this after each member's program, and tells the other members nothing itself."""
    job = read_ad("_CONDOR_JOB_AD")
    publish(end_file(job), [job["Node"], os.environ.get("_CONDOR_MAINJOB_EXIT_CODE", "a signal")])
    return 0


def status_of(process: subprocess.Popen[bytes]) -> int:
    return status if (status := process.wait()) >= 0 else 128 - status


class Member:
    def __init__(self, patience: float) -> None:
        if "_CONDOR_NPROCS" not in os.environ:
            raise LaunchError("this is no job of the parallel universe. Add universe = parallel and machine_count")
        self.rank, self.count = int(os.environ["_CONDOR_PROCNO"]), int(os.environ["_CONDOR_NPROCS"])
        slot = read_ad("_CONDOR_MACHINE_AD")
        self.address, self.cores = re.findall(r"[\d.]+", slot["MyAddress"])[0], int(slot["Cpus"])
        self.contact_file = f"{os.environ['_CONDOR_REMOTE_SPOOL_DIR']}/launcher"
        self.deadline = time.monotonic() + patience

    def check_the_others(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            rank, status = json.loads(chirp("fetch", end_file(read_ad("_CONDOR_JOB_AD")), "-"))
            raise LaunchError(
                f"member {rank} ended with {status} before all had reached the launcher. See its error file"
            )

    def retry(self, attempt: Callable[[], Any], goal: str) -> Any:
        while True:
            try:
                return attempt()
            except (*BROKEN, ValueError) as error:
                if time.monotonic() > self.deadline:
                    raise LaunchError(f"member {self.rank} could not {goal} in time (--wait): {error}") from None
            self.check_the_others()
            time.sleep(1)

    def environment(self, master: str, port: int) -> dict[str, str]:
        """The job's own values win, but for the place in the job."""
        interface = interface_of(self.address)
        defaults = {
            **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "HYDRA_IFACE"), interface),
            "OMPI_MCA_btl_tcp_if_include": interface,
            "OMPI_MCA_btl_tcp_port_min_v4": str(FIRST_PORT),
            "OMPI_MCA_btl_tcp_port_range_v4": str(PORTS),
        }
        if interface != "lo":  # Open MPI's daemons refuse that one, so on a local pool they choose another.
            defaults |= dict.fromkeys(("OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_prte_if_include"), interface)
        place = {"NODE_RANK": str(self.rank), "MASTER_ADDR": master, "MASTER_PORT": str(port)}
        place |= {f"PET_{name}": value for name, value in place.items()}
        return {**defaults, **os.environ, **place, **dict.fromkeys(("NODE_COUNT", "PET_NNODES"), str(self.count))}


def for_mpi(folder: Path, members: dict[int, dict[str, Any]], cores: int, key: bytes) -> dict[str, str]:
    """Only our stand-in for ssh can resolve the members' host names. Workers that are no containers share theirs."""
    hosts, slots = {}, Counter(localhost=cores)
    for _, member in sorted(members.items()):
        hosts[name := "localhost" if member["host"] == socket.gethostname() else member["host"]] = member
        slots[name] += member["cores"]
    (folder / "members").write_text(json.dumps({"key": key.hex(), "hosts": hosts}))
    (folder / "open-mpi").write_text("".join(f"{name} slots={cores}\n" for name, cores in slots.items()))
    (folder / "hydra").write_text("".join(f"{name}:{cores}\n" for name, cores in slots.items()))
    remote = Path(__file__).with_name(REMOTE)
    return {
        MEMBERS: f"{folder}/members",
        **dict.fromkeys(("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"), f"{folder}/open-mpi"),
        **dict.fromkeys(("OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC"), str(remote)),
        **dict.fromkeys(("OMPI_MCA_plm_rsh_no_tree_spawn", "PRTE_MCA_plm_ssh_no_tree_spawn"), "1"),
        "OMPI_MCA_if_base_do_not_resolve": "1",
        "HYDRA_LAUNCHER": "rsh",
        "HYDRA_HOST_FILE": f"{folder}/hydra",
    }


def in_own_sandboxes(command: list[str]) -> list[str]:
    """Each member's sandbox has another name, and mpirun would look for that of member 0 on all of them."""
    if Path.cwd().samefile(os.environ["_CONDOR_SCRATCH_DIR"]) and not {"-wdir", "--wdir", "-wd"} & {*command}:
        return [command[0], "-wdir", "/proc/self/cwd", *command[1:]]
    return command


def lead(own: Member, command: list[str], first_only: bool) -> int:
    """HTCondor ends the job when member 0 ends, and takes its exit status. So it waits for the others."""
    key, events = secrets.token_bytes(32), queue.Queue[Any]()
    port = listen(own.address, key, lambda connection: events.put((receive(connection), connection)))
    own.retry(lambda: publish(own.contact_file, [own.address, port, key.hex()]), "be found")
    members: dict[int, dict[str, Any]] = {}
    connections: dict[int, Connection] = {}
    while len(members) < own.count - 1:
        try:
            member, connection = events.get(timeout=1)
        except queue.Empty:
            own.check_the_others()
            if time.monotonic() < own.deadline:
                continue
            late = ", ".join(str(rank) for rank in range(1, own.count) if rank not in members)
            raise LaunchError(f"these members did not reach the launcher in time (--wait): {late}") from None
        members[member["rank"]], connections[member["rank"]] = member, connection
    with socket.create_server((own.address, 0)) as probe:
        master = own.address, probe.getsockname()[1]

    def follow_up(rank: int) -> None:
        try:
            send(connections[rank], master)
            events.put((rank, receive(connections[rank])))
        except BROKEN:
            events.put((rank, None))

    for rank in connections:
        in_background(follow_up, rank)
    with tempfile.TemporaryDirectory() as folder:
        mpi = for_mpi(Path(folder), members, own.cores, key) if first_only else {}
        process = start(command, own.environment(*master) | mpi)
        in_background(lambda: events.put((0, status_of(process))))
        return outcome(process, events, 1 if first_only else own.count)


def outcome(process: subprocess.Popen[bytes], events: queue.Queue[Any], awaited: int) -> int:
    """The first failure, after which the others could wait for that member for ever."""
    for _ in range(awaited):
        rank, status = events.get()
        if status == 0:
            continue
        if rank:
            fate = "was lost" if status is None else f"ended with status {status}"
            print(f"condor-mesos-launch: member {rank} {fate}, so the job ends.", file=sys.stderr)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.terminate()
                process.wait(GRACE)
            process.kill()
        return int(status or 1)
    return 0


def follow(own: Member, command: list[str], first_only: bool) -> int:
    def report() -> tuple[Connection, bytes]:
        """Until member 0 has written it, the file is missing or is an earlier run's."""
        address, port, key = json.loads(chirp("fetch", own.contact_file, "-"))
        return Client((address, port), authkey=bytes.fromhex(key)), bytes.fromhex(key)

    leader, key = own.retry(report, "reach member 0")
    environment = own.environment("", 0)
    port = listen(own.address, key, lambda caller: run_for(caller, environment)) if first_only else 0
    with contextlib.suppress(*BROKEN):
        place = {"host": socket.gethostname(), "address": own.address, "port": port}
        send(leader, {"rank": own.rank, "cores": own.cores, **place})
        master = receive(leader)
        if first_only:
            leader.poll(None)
            return 0
        process = start(command, own.environment(*master))
        in_background(lambda: leader.poll(None) and process.terminate())  # type: ignore[func-returns-value]
        send(leader, status := status_of(process))
        return status
    return 1


def start(command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise LaunchError(f"cannot run {command[0]}: {error.strerror}. Give its full path, or set PATH") from None
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: process.send_signal(number))
    return process


def run_for(caller: Connection, environment: dict[str, str]) -> None:
    """Sends the command's output, then an empty message, and then its exit status."""
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with caller, subprocess.Popen(receive(caller), shell=True, env=environment, **streams) as process:
        assert process.stdout
        while chunk := os.read(process.stdout.fileno(), 65536):
            caller.send_bytes(chunk)
        caller.send_bytes(b"")
        send(caller, status_of(process))


def remote(host: str, *command: str) -> int:
    """What MPI calls in the place of ssh."""
    known = json.loads(Path(os.environ[MEMBERS]).read_text())
    if not (member := known["hosts"].get(host)):
        raise LaunchError(f"{host} is no member of this job. Give mpirun no hosts: it has them already")
    with Client((member["address"], member["port"]), authkey=bytes.fromhex(known["key"])) as connection:
        send(connection, " ".join(command))
        while chunk := connection.recv_bytes():
            os.write(sys.stderr.fileno(), chunk)
        return int(receive(connection))


def main(arguments: list[str]) -> int:
    if Path(sys.argv[0]).name == REMOTE:
        return remote(*arguments)
    if arguments == ["--ended"]:
        return report_end()
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("condor-mesos-launch", description=HELP, epilog=EXAMPLE, formatter_class=layout)
    parser.add_argument("--first", action="store_true", help="treat COMMAND as mpirun, as for a script that calls it")
    parser.add_argument("--wait", type=float, default=3600, metavar="SECONDS", help="for the other members (3600)")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND ...")
    options = parser.parse_args(arguments)
    if not options.command:
        parser.error("give the command to run")
    own, is_mpi = Member(options.wait), bool(MPI_LAUNCHER.fullmatch(Path(options.command[0]).name))
    command = in_own_sandboxes(options.command) if is_mpi else options.command
    return (follow if own.rank else lead)(own, command, is_mpi or options.first)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (LaunchError, *BROKEN) as error:
        sys.exit(f"condor-mesos-launch: {error or 'the connection to a member was lost'}.")
