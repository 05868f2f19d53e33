"""The dashboard in headless Chromium: on a real pool, and on a fake daemon for what is hard to provoke there."""

import time
from contextlib import ExitStack
from dataclasses import replace

import flask
import pytest
from playwright.sync_api import expect

from condor_mesos.planner.actions import Waiting
from condor_mesos.report.records import Entry, Usage
from condor_mesos.web.api import create_app
from tests import browser
from tests.harness import wait_for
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

    def open_page(url, login=LOGIN, **options):
        pages.append(page := browser.logged_in(chromium, login, **options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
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


def answer(page, choice):
    button(page.get_by_role("dialog"), choice).click()


def test_an_operator_sees_a_jobs_worker_appear_and_drains_it(new_pool, visit):
    pool = new_pool(agents=1, worker_runtime="process", worker_idle_timeout=600)
    page = visit(pool.settings.api_urls[0], pool.settings.api_login)
    expect(page.locator("#verdict")).to_have_text("The pool is healthy")
    expect(page.locator("#pools")).to_contain_text("No workers.")

    cluster = pool.submit("gate")
    pool.submit(requirements=f'OpSys == "{MARKUP}"')
    wait_for(pool.starts)
    (worker,) = pool.workers()
    expect(row(page, worker)).to_contain_text("running")
    expect(page.locator("#decisions")).to_contain_text(f"{worker} starts")
    expect(page.locator("#waiting")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)

    button(page, f"Drain {worker}").click()
    answer(page, "Drain")
    expect(row(page, worker)).to_contain_text("retiring")
    expect(page.locator("#usage")).to_contain_text("100%")
    expect(page.get_by_role("img", name="Jobs running: at most 1")).to_be_visible()
    pool.open_gate()
    pool.finished(cluster)
    expect(row(page, worker)).to_have_count(0)

    pool.kill("scheduler-1")
    expect(page.locator("#verdict")).to_have_text("No contact with the leader")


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
    expect(visit(serve(create_app(daemon))).locator("#waiting")).to_contain_text("3 jobs are held. condor-mesos why")


def test_names_with_markup_stay_text(serve, visit):
    daemon, name = FakeDaemon(), f"{MARKUP}/?#%"
    agent = builders.agent(name, pool=name)
    daemon.show(builders.snapshot([agent], workers=[builders.worker(name, agent, daemon.settings)]), {"agents": name})
    daemon.report.plan.waiting.append(Waiting(name, 1, name, name, f"`{name}`"))
    daemon.entries, daemon.used = [Entry(1, time.time(), name, name, name)], Usage(1, {name: {name: 1}}, {name: 1})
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
        if (request := flask.request).method == "POST":
            posts.append((request.headers.get("Sec-Fetch-Site"), bool(request.authorization), response.status_code))
        return response

    url = serve(app).replace("127.0.0.1", host)
    form = f'<iframe src="{url}/"></iframe><form method="post" action="{url}/api/v1/pause"><button>Go</button></form>'
    other.get("/")(lambda: form)
    with browser.logged_in(chromium, LOGIN) as page:
        page.goto(url)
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
