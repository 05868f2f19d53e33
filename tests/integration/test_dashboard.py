"""The dashboard in headless Chromium: on a real pool, and on a fake daemon for what is hard to provoke there."""

import signal
import time
from contextlib import ExitStack
from dataclasses import replace

import flask
import pytest
from playwright.sync_api import expect

from condor_mesos.ledger import usage
from condor_mesos.report.records import Entry
from condor_mesos.web.api import create_app
from tests import browser
from tests.harness import CLI, wait_for
from tests.integration.conftest import require
from tests.unit import builders, fake_daemon
from tests.unit.fake_daemon import LOGIN, FakeDaemon

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def chromium():
    require(browser.program(), "needs Chromium on PATH, or root to install it")
    with browser.chromium() as running:
        yield running


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda app: servers.enter_context(browser.serving(app))


@pytest.fixture
def visit(chromium, serve):
    """Opens dashboards, and fails the test if one has a script error, breaks its policy or calls another server."""
    pages, faults = [], []

    def open_page(url, login=LOGIN, servers=(), **options):
        """With no login, it is a plain tab."""
        pages.append(page := browser.logged_in(chromium, login, **options) if login else chromium.new_page(**options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith((url, *servers)) or faults.append(request.url))
        page.goto(url)
        if login:
            expect(page.locator("#figures")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def row(page, name):
    return page.locator(f'tr[data-key="{name}"]')


def log_in(page, login):
    page.get_by_label("Name").fill(login[0])
    page.get_by_label("Password").fill(login[1])
    button(page, "Log in").click()


def answer(page, choice):
    button(page.get_by_role("dialog"), choice).click()


def test_an_operator_and_a_user_follow_a_real_pool_through_a_pause_a_dead_agent_and_a_failover(new_pool, visit):
    pool = new_pool(agents=1, schedulers=2, worker_runtime="process", worker_idle_timeout=600, budget=1000)
    urls = dict(zip(pool.pool.schedulers, pool.settings.api_urls, strict=True))
    first = pool.status()["leader"]["name"]
    (second,) = urls.keys() - {first}
    page = visit(urls[second], None, urls.values())
    log_in(page, ("admin", "wrong"))
    expect(page.get_by_role("alert")).to_have_text("That name or password is wrong.")
    log_in(page, pool.settings.api_login)
    expect(page.locator("#heading")).to_contain_text(f"Led by {first}")
    expect(page.locator("#verdict")).to_have_text("The pool is healthy")
    expect(page.locator("#pools")).to_contain_text("No workers.")

    cluster = pool.submit("gate", accounting_group_user="ada")
    unfit = pool.submit(requirements=f'OpSys == "{MARKUP}"')
    held = pool.submit(jobs=3, hold=True, accounting_group_user="bob")
    deferred = pool.submit(deferral_time=2_000_000_000, deferral_prep_time=60)
    owner = pool.queue()[0]["Owner"]
    wait_for(pool.starts)
    (worker,) = pool.workers()
    expect(row(page, worker)).to_contain_text("running")
    expect(page.locator("#decisions")).to_contain_text(f"{worker} starts on agent-1: job {cluster}.0 is waiting.")
    groups = page.locator("#waiting li")
    expect(groups.filter(has_text=MARKUP)).to_contain_text([f"1 job{owner}Job {unfit}.0 waits because no worker meets"])
    expect(groups.filter(has_text=MARKUP)).to_contain_text(f"condor_qedit {unfit}.0")
    expect(groups.filter(has_text=f"bob, as {owner}")).to_contain_text(f"condor_release {held} ends the hold")
    expect(groups.filter(has_text=f"{deferred}.0")).to_contain_text("which is 2033-05-18 03:33:20 UTC")
    expect(page.locator("#problems")).to_contain_text("no worker would run 1 of the waiting jobs")
    expect(page.locator("main img")).to_have_count(0)
    expect(page.locator("#budget")).to_contain_text("of the budget of 1,000 is spent")
    expect(page.get_by_role("img", name="What is left of the budget")).to_be_visible()

    button(page, "Pause").dblclick(delay=300)
    expect(page.locator("#verdict")).to_have_text("Scaling is paused")
    assert {one["code"] for one in pool.leader().why()["answers"]} == {"no_match", "deferred", "held"}
    assert [one["message"][:6] for one in pool.leader().events()["events"] if one["kind"] == "lever"] == ["Paused"]
    button(page, "Resume").click()

    button(page, f"Drain {worker}").click()
    answer(page, "Drain")
    expect(row(page, worker)).to_contain_text("retiring")
    expect(row(page.locator("#usage"), "ada")).to_contain_text("100%")
    wait_for(lambda: [one["name"] for one in pool.leader().call("GET", "usage")["users"]] == ["ada"])
    expect(page.get_by_role("img", name="Jobs running: at most 1")).to_be_visible()
    link = pool.run(*CLI, "link").strip()
    own = visit(link, None, urls.values(), viewport={"width": 320, "height": 600})
    expect(own.locator("#verdict")).to_have_text("1 running, 2 waiting, 3 held")
    expect(own.locator("#waiting")).to_contain_text(f"condor_release {held} ends the hold")
    pool.open_gate()
    pool.finished(cluster)
    expect(row(page, worker)).to_have_count(0)
    own.reload()
    expect(own.locator("#report")).to_contain_text("request_cpus = 1")
    assert own.evaluate("document.documentElement.scrollWidth") == 320

    pool.run(*CLI, "drain", "agent-1")
    pool.submit()
    expect(page.locator("#problems")).to_contain_text("Every machine is drained, and 1 job cannot start")
    pool.run("condor_rm", "-all"), pool.run(*CLI, "undrain", "agent-1")
    pool.wait_until_empty()
    pool.kill("agent-1")
    expect(page.locator("#problems")).to_contain_text("Mesos has lost touch with agent-1")

    pool.kill(first, signal.SIGTERM)
    expect(page.locator("#verdict")).to_have_text("No contact with the leader")
    pool.up()
    expect(page.locator("#heading")).to_contain_text(f"Led by {second}")
    expect(own.locator("#verdict")).to_have_text("You have no job in the queue")
    button(page, "Log out").click()
    expect(button(page, "Log in")).to_be_visible()


def test_the_levers_work_over_plain_http_and_a_drain_asks_first(serve, visit):
    daemon = FakeDaemon()
    page = visit(serve(create_app(daemon)).replace("127.0.0.1", browser.PLAIN_HOST))
    for verb, choice in (("Drain", "Cancel"), ("Drain", "Drain"), ("Undrain", "Undrain")):
        button(page, f"{verb} a.example").click()
        answer(page, choice)
    expect(page.get_by_role("status")).to_have_text("a.example gets workers again.")
    for name, verdict in (
        ("Pause scale-down", "Scale-down is paused"),
        ("Pause", "Scaling is paused"),
        ("Resume", "healthy"),
    ):
        button(page, name).click()
        expect(page.locator("#verdict")).to_contain_text(verdict)
    assert [lever for lever, _ in daemon.requests] == ["drain", "undrain", "pause-scale-down", "pause", "resume"]


def test_held_jobs_do_not_read_as_an_empty_queue(serve, visit):
    daemon = FakeDaemon()
    daemon.report = replace(daemon.report, reading=replace(daemon.report.reading, held=3))
    expect(visit(serve(create_app(daemon))).locator("#waiting")).to_contain_text("3 jobs are held.")


def test_a_filling_volume_is_shown_and_then_that_its_state_is_unknown(serve, visit):
    page = visit(serve(create_app(daemon := fake_daemon.filling())))
    expect(page.locator("#volume")).to_have_text("StorageThe data volume is 97% full, with 1 GB free.")
    expect(page.locator("#problems")).to_contain_text("volume_low")
    daemon.report = replace(daemon.report, volume_at=0)
    expect(page.locator("#volume .warn")).to_contain_text("unknown")


def test_names_with_markup_stay_text(serve, visit):
    daemon, name = FakeDaemon(), f"{MARKUP}/?#%"
    agent = builders.agent(name, pool=name)
    shape = replace(builders.shape([agent], daemon.settings, refusal=f"`{name}`"), owner=name)
    daemon.show(builders.snapshot([agent], [shape], [builders.worker(name, agent, daemon.settings)]), {"agents": name})
    daemon.entries, figures = [Entry(1, time.time(), name, name, name)], usage.row(name, 1, 1, 1, 1)
    daemon.ledger = lambda *_: {"rows": [figures], "total": figures}
    page = visit(serve(create_app(daemon)))
    for part in ("#problems", ".machines", ".workers", "#waiting", "#decisions", "#usage table >> nth=1"):
        expect(page.locator(part)).to_contain_text(name)
    button(page, f"Drain {name}").click()
    answer(page, "Drain")
    expect(page.get_by_role("status")).to_contain_text(f"{name} takes no new job")
    expect(page.locator("img[onerror]")).to_have_count(0)


@pytest.mark.parametrize(("host", "site"), [("127.0.0.1", "same-site"), (browser.PLAIN_HOST, None)])
def test_a_page_of_another_origin_can_neither_press_a_button_nor_frame_one(chromium, serve, host, site):
    daemon, other, posts = FakeDaemon(), flask.Flask("other"), []
    app = create_app(daemon)

    @app.after_request
    def record(response):
        if (request := flask.request).method == "POST" and request.path != "/":
            posts.append((request.headers.get("Sec-Fetch-Site"), bool(request.cookies), response.status_code))
        return response

    url = serve(app).replace("127.0.0.1", host)
    form = f'<iframe src="{url}/"></iframe><form method="post" action="{url}/api/v1/pause"><button>Go</button></form>'
    other.get("/")(lambda: form)
    with chromium.new_page() as page:
        page.goto(url)
        log_in(page, LOGIN)
        expect(page.locator("#figures")).to_be_visible()
        with page.expect_console_message(lambda line: "frame-ancestors" in line.text):
            page.goto(serve(other).replace("127.0.0.1", host))
        page.evaluate(
            "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})",
            f"{url}/api/v1/pause",
        )
        button(page, "Go").click()
        expect(page.locator("body")).to_contain_text("another site's page may not make changes")
    assert (posts, daemon.requests) == ([(site, True, 403)] * 2, [])


def test_an_update_keeps_the_focus_the_scroll_and_the_filter(serve, visit):
    daemon, agents = FakeDaemon(), [builders.agent(f"host-{number:02}") for number in range(40)]
    page = visit(serve(create_app(daemon.show(builders.snapshot(agents)))), viewport={"width": 900, "height": 500})
    page.get_by_role("searchbox").fill("HOST-1 ready")
    button(page, "Show more (2 left)").click()
    expect(page.locator(".machines tbody tr")).to_have_count(10)
    (focused := button(page, "Drain host-19.example")).focus()
    before = focused.bounding_box()

    agents[15] = replace(agents[15], total=agents[15].total._replace(cpus=6))
    daemon.show(builders.snapshot(agents[:10] + agents[11:], stale=True))
    expect(row(page, "host-15.example")).to_contain_text("0 / 6")
    expect(page.locator(".machines tbody tr")).to_have_count(9)
    expect(focused).to_be_focused()
    assert focused.bounding_box() == pytest.approx(before, abs=1)


def test_a_phone_shows_each_problem_and_a_leader_that_is_lost_or_stuck(serve, visit):
    daemon = fake_daemon.failing()
    page = visit(serve(create_app(daemon)), viewport={"width": 320, "height": 600})
    expect(page.locator("#verdict")).to_have_text("5 problems need attention")
    expect(page.locator("#problems li")).to_contain_text([one["message"] for one in daemon.status()["problems"]])
    expect(page.locator("#figures")).to_contain_text("Jobs waitingunknown")
    expect(page.locator("#waiting")).to_have_text("Unknown, since the view of the queue is stale.")
    expect(page.locator(".workers td:nth-child(3)")).to_have_text(["?"] * 5)
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    page.locator("footer").scroll_into_view_if_needed()
    daemon.leads = False
    expect(page.locator("#health")).to_contain_text("No contact with the leader")
    expect(page.locator("#health")).to_be_in_viewport()
    expect(button(page, "Pause")).to_be_disabled()

    daemon.leads, daemon.stuck_for = True, 90
    expect(page.locator("#verdict")).to_have_text("The leader is stuck")
    expect(button(page, "Pause")).to_be_enabled()


def test_a_login_that_has_ended_leads_to_the_login_page(serve, visit):
    daemon = FakeDaemon()
    log_in(page := visit(serve(create_app(daemon)), None), LOGIN)
    expect(page.locator("#verdict")).to_have_text("The pool is healthy")
    daemon.settings = FakeDaemon(password="another").settings
    expect(button(page, "Log in")).to_be_visible()
