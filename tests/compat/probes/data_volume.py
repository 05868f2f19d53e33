"""The list of users on the data volume, and the places there of the homes, the queue, the host keys and NFS's locks."""

import re
from unittest import mock

from condor_mesos.node.condor import ACCOUNTS
from condor_mesos.provision import schedd, shares, users


def write(folder):
    """The release's own `add` and `remove` write the list, on a stand-in for the machine that makes no account."""
    host = mock.Mock(write_secret=lambda path, text: path.write_text(text))
    host.has_account.return_value = host.succeeds.return_value = False
    with mock.patch.multiple(
        users, REGISTRY=folder / "users.json", host=host, pwd=mock.Mock(), make_account=mock.Mock()
    ):
        users.add("ada", ["ssh-ed25519 AAAA ada@tromsø", "ssh-rsa BBBB"], "manager")
        for name in ("grace", "emmy"):
            users.add(name, ["ssh-ed25519 CCCC"], "manager")
            users.remove(name, "manager")
        users.add("emmy", [], "manager")


def read(folder):
    with mock.patch.object(users, "REGISTRY", folder / "users.json"):
        registry = users.Registry.read()
    places = {
        "users": users.REGISTRY,
        "homes": users.HOMES,
        "accounts": users.HOMES / ACCOUNTS,
        "queue": schedd.SPOOL,
        "host keys": schedd.HOST_KEYS,
        "NFS clients": re.findall(r"storagedir=(.*)", shares.SERVER),
    }
    return {"users": registry.users, "places": places}
