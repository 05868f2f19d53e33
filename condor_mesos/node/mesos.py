"""The flags of Mesos's masters and agents. Secrets stay in files, since Mesos logs and serves its flags."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from condor_mesos.mesos.resources import GPU_IDS, NAMES
from condor_mesos.planner.resources import Resources

Flags = dict[str, object]
AGENT_PRINCIPAL = "agent"
GUARDED_HTTP: Flags = {"authenticate_http_readonly": True, "authenticate_http_readwrite": True}


def credentials(logins: Mapping[str, str]) -> dict[str, list[dict[str, str]]]:
    return {"credentials": [{"principal": principal, "secret": secret} for principal, secret in logins.items()]}


def master_flags(address: str, port: int, work: Path, masters: int, zk_url_file: Path, logins_file: Path) -> Flags:
    return GUARDED_HTTP | {
        "ip": address,
        "hostname": address,
        "port": port,
        "work_dir": work,
        "zk": f"file://{zk_url_file}",
        "quorum": masters // 2 + 1,
        "credentials": f"file://{logins_file}",
        "authenticate_agents": True,
        "authenticate_frameworks": True,
        "authenticate_http_frameworks": True,
        "http_framework_authenticators": "basic",
    }


def resources_flag(total: Resources, gpu_ids: Sequence[str]) -> str:
    scalars = [f"{name}:{amount:.0f}" for name, amount in zip(NAMES, total, strict=True) if amount]
    return ";".join([*scalars, f"{GPU_IDS}:{{{','.join(gpu_ids)}}}"] if gpu_ids else scalars)


def agent_flags(address: str, port: int, work: Path, zk_url: str, login_file: Path, logins_file: Path) -> Flags:
    """The executor runs Docker itself, so Mesos touches neither Docker nor cgroups."""
    return GUARDED_HTTP | {
        "ip": address,
        "port": port,
        "work_dir": work,
        "runtime_dir": work / "runtime",
        "fetcher_cache_dir": work / "fetch",
        "master": zk_url,
        "credential": f"file://{login_file}",
        "http_credentials": f"file://{logins_file}",
        "containerizers": "mesos",
        "launcher": "posix",
        "isolation": "posix/cpu,posix/mem",
        "systemd_enable_support": False,
        "registration_backoff_factor": "250ms",  # A new agent first waits for up to this long, by default a second.
        "executor_reregistration_timeout": "5secs",
    }


def arguments(flags: Flags) -> list[str]:
    return [f"--{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in flags.items()]
