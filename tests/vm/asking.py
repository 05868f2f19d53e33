"""Asking emulated VMs, in as few logins as can be."""

from tests.cluster.site import output

PATIENCE = 900
DATA = "/srv/pool"


def shell(node, script):
    return output(node.run("sh", "-ec", script))


def wait_in(node, condition, timeout=PATIENCE):
    """Waits for a shell condition, in one login."""
    result = node.run("timeout", timeout, "sh", "-c", f"until {condition}; do sleep 2; done")
    assert result.returncode == 0, f"Not true in {timeout} s: {condition}\n{result.stdout}{result.stderr}"


def ending(site, job):
    """Its status, exit code, starts and last hold code, once it is held or has left the queue."""
    script = f"""while condor_q {job} -af JobStatus | grep -qx '[1246]'; do sleep 5; done
        ask='{job} -af JobStatus ExitCode NumJobStarts HoldReasonCode?:LastHoldReasonCode'
        until condor_q $ask | grep . || condor_history -limit 1 $ask | grep .; do sleep 2; done"""
    return output(site.ssh(script))
