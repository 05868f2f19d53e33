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


def send(url: str, message: Message, address: str = "") -> str:
    """Returns what went wrong, if anything did. Mail to an address that the server refuses goes to the operator."""
    import apprise

    sender, subject, body = channel(url), " ".join(message.subject.split()), message.body
    if address:
        sender.targets, sender.cc, sender.bcc = [(False, address)], set(), set()
    elif not is_mail(sender):  # A space of no width keeps a job's text from calling everyone in the chat.
        subject, body = "", re.sub("([@<])", "\\1\u200b", f"{subject}\n{body}")
    subject, body = CONTROLS.sub(" ", subject), CONTROLS.sub(" ", body)
    with apprise.LogCapture(level=logging.DEBUG, fmt="%(levelname)s %(message)s") as log:  # type: ignore[no-untyped-call]
        if apprise.Apprise(sender).notify(body, subject, body_format=apprise.NotifyFormat.TEXT):
            return ""
        said = log.getvalue()
    if address and re.search(rf"{re.escape(address)}.: \(5\d\d,", said):  # As smtplib lists refused recipients.
        return send(url, message._replace(body=f"{message.body}\n\nThe mail server refuses this for {address}."))
    cause = " ".join(re.findall(r"^(?:WARNING|DEBUG Socket Exception:) (.*)", said, re.MULTILINE))[:300]
    return f"The {'mail server' if is_mail(sender) else 'chat'} in `notify` takes no message. {cause}".strip()


class Outbox:
    """It is given each message again until all channels have taken it, and sends it to nobody twice."""

    def __init__(self) -> None:
        self._sent: set[tuple[str, str, str]] = set()  # Keys, URLs and addresses.
        self.fault = ""

    def deliver(self, urls: Sequence[str], messages: Sequence[Message]) -> list[Message]:
        """Returns those that are done with. Chats come first, so that a mail server that hangs delays none."""
        keys = {message.key for message in messages}
        self._sent = {sent for sent in self._sent if sent[0] in keys}
        mail = [url for url in urls if is_mail(channel(url))] if messages else []
        due = [(one, url, "") for url in urls if url not in mail for one in messages if not (one.mail_only and mail)]
        due += [(one, url, address) for url in mail for one in messages for address in one.to or [""]]
        faults = {}
        for message, url, address in (each for each in due if (each[0].key, *each[1:]) not in self._sent):
            if fault := send(url, message, address):
                faults[message.key] = fault
            else:
                self._sent.add((message.key, url, address))
        self.fault = next(iter(faults.values()), "")
        return [message for message in messages if message.key not in faults]
