"""Who is told what, and how often. The mail server and the webhook are real."""

import os
import time

import pytest

from condor_mesos.errors import SettingsError
from condor_mesos.ledger import intake
from condor_mesos.ledger.database import Database
from condor_mesos.ledger.mail import Postman
from condor_mesos.notify import Message, Outbox
from condor_mesos.scheduler import events
from condor_mesos.settings import Settings
from condor_mesos.settings import file as settings_file
from tests import listeners
from tests.unit.builders import agent
from tests.unit.fakes import FakePool, Leader

URL = "smtp://mail.test?from=a@example.org&to=b@example.org"


def test_a_message_waits_for_a_dead_mail_server_and_reaches_the_chat_only_once():
    mail, outbox = listeners.MailServer(), Outbox()
    message = Message("key", "Zürich\r\nBcc: eve@example.org", "<b>@everyone</b>", ("ada@example.org",))
    with listeners.webhook() as (hook, chat):
        assert outbox.deliver([mail.url, hook], [message]) == [] and "mail server" in outbox.fault
        with mail:
            assert outbox.deliver([mail.url, hook], [message]) == [message] and not outbox.fault
    ((to, sent),) = mail.mails
    assert (to, sent["Subject"], sent["Bcc"]) == (["ada@example.org"], "Zürich Bcc: eve@example.org", None)
    assert (sent.get_content_type(), sent.get_content().strip()) == ("text/plain", message.body)
    assert len(chat) == 1 and "@everyone" not in chat[0] and "everyone" in chat[0]


def test_a_refused_address_is_no_outage_and_its_mail_goes_to_the_operator():
    message, outbox = Message("key", "Done", "It ended.", ("ada@example.org", "typo@example.org")), Outbox()
    with listeners.MailServer() as mail:
        assert (outbox.deliver([mail.url], [message]), outbox.fault) == ([message], "")
    assert [to for to, _ in mail.about("Done")] == [["ada@example.org"], [listeners.OPERATOR]]
    assert "refuses this for typo@example.org" in mail.about("Done")[1][1]


@pytest.mark.parametrize(
    "url", ["mail.example.org", "smtp://ada:hunter2@", "smtp://mail.test", "pigeon://hunter2", "smtp://[x"]
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(SettingsError, match="from=") as error:
        settings_file.validate({"notify": url})
    assert "hunter2" not in str(error.value)


def test_several_urls_may_be_a_list():
    urls = (URL, "https://hooks.slack.com/services/T0001/B0001/abcdef", "https://chat.test/hooks/abc")
    assert Settings(notify=list(urls)).notify_urls == Settings(notify="\n".join(urls)).notify_urls == urls


def test_the_operator_hears_once_of_a_problem_that_lasts_and_of_its_end_through_a_failover():
    pool, subjects = FakePool(Settings(notify=URL), [agent("a")]), []

    def run(minutes):
        for _ in range(minutes):
            pool.tick(60)
            due = pool.leader.core.accounts.notices.due
            subjects.extend(message.subject for message in due)
            pool.leader.inbox.append(events.Told(tuple(message.key for message in due)))

    for pool.silent, minutes in ((False, 2), (True, 10), (False, 2), (True, 20)):
        run(minutes)
    pool.leader = Leader(pool)
    for pool.silent, minutes in ((True, 30), (False, 30)):
        run(minutes)
    assert subjects == ["condor-mesos has a problem: stale", "condor-mesos: the problem stale is over"]


@pytest.fixture
def office(tmp_path):
    """The postman, and a function that makes a round of his and returns the mail that it sent."""
    for name in ("mail", "ada", "eve"):
        (tmp_path / name).mkdir()
    (tmp_path / ".accounts").write_text("".join(f"{name}:x:1:1::{tmp_path / name}:sh\n" for name in ("ada", "eve")))
    (tmp_path / "ada/.forward").write_text("ada@example.org\n")
    (tmp_path / "eve/.forward").symlink_to(tmp_path / "ada/.forward")
    postman = Postman(tmp_path, tmp_path, Database(tmp_path / "ledger.sqlite"))
    with listeners.MailServer() as mail:

        def deliver(held=(), read_at=0):
            mail.mails.clear()
            postman.deliver(Settings(notify=mail.url), 900, held, read_at, led=True)
            return [(*to, sent["Subject"]) for to, sent in mail.mails]

        yield deliver


def test_holds_that_trickle_in_make_one_message_and_later_ones_wait_for_an_hour(office):
    now = int(time.time())

    def held(owner, times):
        return [intake.parse(f'Owner = "{owner}"\nClusterId = 1\nEnteredCurrentStatus = {at}') for at in times]

    jobs = held("ada", range(now - 300, now))
    assert office(jobs, now) == []
    assert office(jobs, now + 30) == [("ada@example.org", "condor-mesos: 300 jobs of ada are held")]
    jobs += held("ada", [now + 60]) + held("eve", [now + 60])
    assert office(jobs, now + 600) == [(listeners.OPERATOR, "condor-mesos: 1 job of eve is held")]
    assert office(jobs, now + 3700) == [("ada@example.org", "condor-mesos: 1 job of ada is held")]


def test_a_flood_of_htcondors_mail_becomes_one_and_a_few_stay_as_they_are(office, tmp_path):
    for number, to in enumerate(["ada@pool"] * 500 + ["Bob@pool, B@pool, <bob@example.org>"] * 2):
        (file := tmp_path / f"mail/{number:04}").write_text(f"Subject: Job {number}\nTo: {to}\n\nIt ended.")
        os.utime(file, (time.time() - 60,) * 2)
    assert office() == [
        ("ada@example.org", "condor-mesos: 500 messages from HTCondor"),
        *(("bob@example.org", f"Job {number}") for number in (500, 501)),
    ]
    assert office() == []
