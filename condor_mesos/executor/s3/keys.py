"""A user's pair of keys, as it is stored and as it may be pasted."""

import csv
import json
import re
from dataclasses import dataclass, field

from .errors import TransferError

FILE_NAME = ".s3-keys"
QUOTES = "\"'\u2018\u2019\u201c\u201d"
# As OpenStack's client, radosgw-admin, s3cmd, rclone and AWS's tools name them, in a table, JSON, INI or a script.
LABEL = re.compile(
    r"""[\s|{]*(?:export\s+)?["']?(?:(?:aws|ec2|s3)_)?(access|secret|session)"""
    r"""(?:[_ ]?(?:access|key|id|token))*["']?\s*[=:|](.*)""",
    re.IGNORECASE,
)
COMMENT = re.compile(r"(^|\s)#\s.*")
GIVE = "Give the access key and the secret key on two lines, or the output of `openstack ec2 credentials create`."


@dataclass(frozen=True)
class Keys:
    access: str = field(repr=False)
    secret: str = field(repr=False)

    def text(self) -> str:
        """AWS's tools read this form too."""
        return f"[default]\naws_access_key_id = {self.access}\naws_secret_access_key = {self.secret}\n"


def parse(content: bytes) -> Keys:
    utf16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    text = content.decode("utf-16" if utf16 else "utf-8", "replace").replace("\ufeff", "").replace("\u200b", "")
    lines = [line for line in (COMMENT.sub("", line) for line in split(text)) if line.strip()]
    if len(lines) == 2 and "secret access key" in lines[0].lower():  # The table that AWS's console lets you download.
        lines = [f"{name}={value}" for name, value in zip(*csv.reader(lines))]  # noqa: B905  # Python 3.9 has no strict.
    named: dict[str, set[str]] = {}
    for found in filter(None, map(LABEL.fullmatch, lines)):
        if value := bare(found[2].strip().rstrip(",|")):
            named.setdefault(found[1].lower(), set()).add(value)
    if "session" in named:
        raise TransferError("These keys have a session token, and would end while jobs wait. Give lasting keys.")
    if any(len(values) > 1 for values in named.values()):
        raise TransferError("That holds more than one pair of keys. Give only the pair for this store.")
    if len(named or lines) != 2:
        raise TransferError(f"That is not a pair of keys. {GIVE}")
    access, secret = (named["access"].pop(), named["secret"].pop()) if named else map(bare, lines)
    if not re.fullmatch(r"[!-+\--.0-~]{1,256}", access):
        raise TransferError(f"An access key is ASCII, with no space, comma or slash. {GIVE}")
    if not (0 < len(secret) <= 1024 and secret.isprintable()) or "\ufffd" in secret:
        raise TransferError(f"The secret key is empty, too long, or not text. {GIVE}")
    return Keys(access, secret)


def split(text: str) -> list[str]:
    """JSON gets a line for each value, and loses escapes such as the one that Ceph puts before a slash."""
    try:
        return json.dumps(json.loads(text), indent=0, ensure_ascii=False).splitlines()
    except (ValueError, RecursionError):
        return text.splitlines()


def bare(value: str) -> str:
    return value.strip().strip(QUOTES).strip()
