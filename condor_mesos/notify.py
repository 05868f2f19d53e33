"""Messages to people, by mail and to chats. Apprise knows the services, and is loaded only where `notify` is set."""

import logging
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

ADDRESS = re.compile(r"[\w.+'=-]{1,64}@[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63}){1,8}", re.ASCII)
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# Each usual spelling of a mail server, as Apprise's scheme and its mode.
MAIL_SCHEMES = {"smtp": ("mailto", "insecure"), "smtp+tls": ("mailtos", "starttls"), "smtps": ("mailtos", "ssl")}
EXAMPLES = "smtp+tls://LOGIN:PASSWORD@mail.example.org?from=pool@example.org&to=you@example.org, or a webhook's URL"


class Message(NamedTuple):
    key: str  # What it is about. Its sender forgets the key once the message has been delivered.
    subject: str
    body: str
    to: tuple[str, ...] = ()  # With none, mail goes to the operator, whom the mail server's URL names.
    mail_only: bool = False  # A chat gets it only if there is no mail server.


def with_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}"


def channel(url: str) -> Any:
    """Apprise's sender for the URL. The error never quotes the URL, which may hold a password."""
    import apprise

    logging.getLogger("apprise").propagate = False
    scheme, _, rest = url.partition("://")
    if mail := MAIL_SCHEMES.get(scheme.lower()):
        host = re.split("[:/]", rest.partition("?")[0].rpartition("@")[2])[0]  # Else Apprise guesses from its domain.
        url = with_query(f"{mail[0]}://{rest}", f"mode={mail[1]}&smtp={host}")
    if url.startswith("mailto"):
        url = with_query(url, "format=text")
    asset = apprise.AppriseAsset(app_id="condor-mesos", app_desc="condor-mesos", app_url="", image_url_mask="")
    found = apprise.Apprise.instantiate(url, asset)
    if not found and scheme in ("http", "https"):  # Most chats take {"text": ...}, as Slack does.
        found = apprise.Apprise.instantiate(with_query(f"json{scheme[4:]}://{rest}", ":message=text"), asset)
    if not found or (is_mail(found) and not getattr(found, "targets", None)):
        raise ValueError(f"a URL is malformed, or a mail server's lacks from= or to=. Write {EXAMPLES}")
    return found


def is_mail(sender: Any) -> bool:
    return hasattr(sender, "smtp_host")


def send(url: str, message: Message) -> str:
    """Returns what went wrong, if anything did."""
    import apprise

    sender, subject, body = channel(url), " ".join(message.subject.split()), message.body
    if is_mail(sender) and message.to:
        sender.targets, sender.cc, sender.bcc = [(False, address) for address in message.to], set(), set()
    elif not is_mail(sender):  # A space of no width keeps a job's text from calling everyone in the chat.
        subject, body = "", re.sub("([@<])", "\\1\u200b", f"{subject}\n{body}")
    subject, body = CONTROLS.sub(" ", subject), CONTROLS.sub(" ", body)
    with apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as said:  # type: ignore[no-untyped-call]
        if apprise.Apprise(sender).notify(body, subject, body_format=apprise.NotifyFormat.TEXT):
            return ""
        cause = " ".join(said.getvalue().split())[:300] or "It gave no reason."
    return f"The {'mail server' if is_mail(sender) else 'chat'} in `notify` takes no message. {cause}"


class Outbox:
    """It is given each message again until all channels have taken it, and sends it to none of them twice."""

    def __init__(self) -> None:
        self._sent: set[tuple[str, str]] = set()  # URLs and keys.
        self.fault = ""

    def deliver(self, urls: Sequence[str], messages: Sequence[Message]) -> list[Message]:
        """Returns those that are done with. Chats come first, so that a mail server that hangs delays none."""
        keys = {message.key for message in messages}
        self._sent = {(url, key) for url, key in self._sent if key in keys}
        mail = {url for url in urls if is_mail(channel(url))} if messages else set()
        faults = {}
        for url in sorted(urls, key=mail.__contains__):
            for message in messages:
                if (url, message.key) in self._sent or (message.mail_only and mail and url not in mail):
                    continue
                if fault := send(url, message):
                    faults[message.key] = fault
                else:
                    self._sent.add((url, message.key))
        self.fault = next(iter(faults.values()), "")
        return [message for message in messages if message.key not in faults]
