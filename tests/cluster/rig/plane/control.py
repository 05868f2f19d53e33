"""Calls to the hypervisor: one line of JSON each way, over a socket in the cloud's folder."""

import json
import os
import socket

from .layout import HOME

SOCKET = "hypervisor.sock"


class RigError(Exception):
    pass


def volume_file(volume):
    """Cinder makes it, and the hypervisor gives it to a virtual machine as a disk."""
    return HOME / "volumes" / f"{volume}.raw"


def call(folder, action, /, **arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        # A socket's path has at most 107 bytes, and the folder's may be longer.
        handle = os.open(folder, os.O_PATH)
        try:
            connection.connect(f"/proc/self/fd/{handle}/{SOCKET}")
        finally:
            os.close(handle)
        connection.sendall(json.dumps([action, arguments]).encode() + b"\n")
        with connection.makefile() as replies:
            reply = json.loads(replies.readline() or '{"error": "The cloud has stopped."}')
    if "error" in reply:
        raise RigError(reply["error"])
    return reply["result"]
