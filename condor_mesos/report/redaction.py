"""A node's output, made fit for every user to read: plain text, with no secret in it."""

import re
from collections.abc import Iterable

HIDDEN = "[hidden]"
MAX_TEXT = 4096
SHORTEST_SECRET, PIECE = 4, 8  # Output is cut to size on the node, which can leave a piece of a secret.
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
NAME = r"(?:password|passwd|passphrase|secret|token|credential|key)s?"
VALUE = r"""(?:"(?P<double>[^"\n]*)"|'(?P<single>[^'\n]*)'|(?P<bare>[^\s"';&]+))"""
# Each has the secret in its last group that matches.
GIVEN_AWAY = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"""(?:{NAME}|pass|pw)["']?=[ \t]*{VALUE}""",
        rf"""(?:{NAME}["']|password|secret|token|api[_-]key):[ \t]*{VALUE}""",
        rf"--[\w-]{{0,30}}{NAME}[ \t]+{VALUE}",
        r"(?:\bBearer|Authorization: *Basic) +([^\s\"']+)",
        r"://([^/\s]+)@",
        r"(?:\s-u|--user)[ =]*[\"']?[^\s:]{1,64}:([^\s\"']+)",
        r"://[^\s?]{1,500}\?([^\s\"']+)",
        r"(?s)PRIVATE KEY-----(.+?)(?:-----END|\Z)",
    )
]
# The tokens that a node derives from its secrets are UUIDs. Most other keys are a long run of letters and digits.
RANDOM = re.compile(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z])(?=[a-z]*\d)[a-z0-9]{20,})", re.IGNORECASE)


def spans(patterns: Iterable[re.Pattern[str]], text: str) -> list[tuple[int, int]]:
    return [found.span(found.lastindex or 0) for pattern in patterns for found in pattern.finditer(text)]


def secrets_in(script: str) -> list[str]:
    """The values that a script gives to names such as `password`, which it may print without the name."""
    return [script[start:end] for start, end in spans(GIVEN_AWAY, script) if script[start:end][:1] not in "$/"]


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hides these secrets, and whatever has the form of one."""
    lines = ESCAPES.sub("", text[:MAX_TEXT]).expandtabs(1).splitlines()
    text = "\n".join("".join(filter(str.isprintable, line)) for line in lines).strip()
    found = spans([*GIVEN_AWAY, RANDOM], text)
    for secret in (one for one in secrets if len(one) >= SHORTEST_SECRET):
        size = min(len(secret), PIECE)
        pieces = {secret[start : start + size] for start in range(len(secret) - size + 1)}
        found += [(start, start + size) for start in range(len(text)) if text[start : start + size] in pieces]
    hidden = {place for start, end in found for place in range(start, end)}
    return re.sub("\0+", HIDDEN, "".join("\0" if place in hidden else one for place, one in enumerate(text)))[:MAX_TEXT]
