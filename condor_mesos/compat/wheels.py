"""What the release used to write a wheel."""

import base64
import hashlib


def digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
