"""A real SMTP server and a webhook on loopback, which keep what they are sent."""

import email
import email.policy
import socket
from contextlib import contextmanager

import flask
from aiosmtpd.controller import Controller

from tests import browser

OPERATOR = "operator@example.org"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class MailServer:
    """It listens within a `with`, and keeps its port and its mail from one to the next."""

    def __init__(self):
        self.port, self.mails = free_port(), []
        self.url = f"smtp://127.0.0.1:{self.port}?from=pool@example.org&to={OPERATOR}"

    def __enter__(self):
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="mail.test", ready_timeout=60)
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("typo@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"

    def about(self, words):
        """The recipients and the text of each mail with these words in its subject."""
        return [(to, mail.get_body("plain").get_content()) for to, mail in self.mails if words in mail["Subject"]]


@contextmanager
def webhook():
    """Yields its URL, and the texts that it has got."""
    app, texts = flask.Flask("chat"), []
    app.post("/hooks/abc")(lambda: texts.append(flask.request.json["text"]) or "ok")
    with browser.serving(app) as url:
        yield f"{url}/hooks/abc", texts
