"""One highly available cluster, from `openstack stack create` to the stack that adopts its volume."""

import http.server
import itertools
import json
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from condor_mesos.deploy import needs
from condor_mesos.local import install
from condor_mesos.local.pool import account, as_user
from tests.cluster import accounts, flows, releases
from tests.cluster.site import BOOTED, SMALLEST, output, refusal
from tests.harness import wait_for

STAND_IN = "198.51.100.7"  # For the metadata service.
ORIGIN = "198.51.100.8"  # For a CVMFS server.
GATES = "/srv/gates"
WHAT_ADA_HAS = "cat own.out; basename $(condor_q -hold -af Cmd)"
MASTERS, BALANCERS = ["master-0", "master-1", "master-2"], ["balancer-0", "balancer-1"]


def is_well(status):
    """Docker runs beside a test node, where the node's executors cannot give jobs cgroups."""
    return all(problem["code"] == "no_cgroups" for problem in status["problems"])


@pytest.fixture(scope="module")
def site(module_site):
    site = module_site
    site.before = site.inventory()
    site.cloud.forget_connections()
    site.set(
        **BOOTED,
        external_network="ext-net",
        floating_ip=True,
        allowed_cidrs=["203.0.113.1/32"],
        root_only_addresses=[STAND_IN],
        number_of_masters=3,
        number_of_slaves=1,
        data_volume_size=1,
        cpu_x_wn=1,
        ram_x_wn="1 GB",
        ams_use_local_squid=True,
        settings={"worker_volumes": [f"{GATES}:{GATES}:ro"], "worker_attributes": {"Site": 'a "$(b)" é'}},
    )
    site.create()
    output(site.node("agent-0").run("mkdir", "-p", GATES))
    return site


@pytest.fixture(scope="module")
def listener(cloud):
    """On addresses of the hub."""

    class Answer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Cache-Control", "max-age=600")
            self.send_header("Content-Length", "0")
            self.end_headers()

    for address in (STAND_IN, ORIGIN):
        subprocess.run(["ip", "address", "replace", address, "dev", "lo"], check=True)
    with http.server.ThreadingHTTPServer(("", 8080), Answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def ada(site):
    return site.add_user("ada")


def gated(site, name):
    job = site.submit(name, f"until [ -e {GATES}/{name} ]; do sleep 0.5; done; echo through")
    site.wait_until_running(name)
    return job


def finish(site, name, job):
    output(site.node("agent-0").run("touch", f"{GATES}/{name}"))
    assert site.result(name) == "through"
    wait_for(lambda: site.job(job, "JobStatus") == "4")
    assert output(site.ssh(f"grep -c 'Job executing' {name}.log")) == "1"


def virtual_ip(site):
    return site.cloud.route_floating_ips()[site.output("loadbalancers_vip")]


def holders(site, address, among=BALANCERS):
    return [name for name in among if f" {address}/" in site.node(name).run("ip", "-o", "address").stdout]


def a_job_submitted_through_the_virtual_ip_runs_in_docker_on_the_agent(site):
    assert set(site.servers()) == {*MASTERS, *BALANCERS, "schedd", "agent-0"}
    site.submit("first", "ls /.dockerenv /cvmfs/sft.cern.ch/proxy; cat /proc/sys/kernel/hostname")
    assert site.result("first").split() == ["/.dockerenv", "/cvmfs/sft.cern.ch/proxy", "agent-0"]
    assert output(site.ssh("condor_status -af Site | head -1")) == 'a "$(b)" é'


def workers_are_found_through_consul_dns(site):
    lookup = "getent hosts condor-worker.service.consul"
    assert wait_for(lambda: site.ssh(lookup).stdout).split()[0] == site.output("mesos_slaves_ips")[0]


def a_colleague_submits_from_their_own_machine_through_the_virtual_ip(site, ada):
    (home := site.folder / "laptop").mkdir()
    (home / "tokens.d").mkdir()
    shutil.chown((site.folder / "ada.token").rename(home / "tokens.d/pool"), account().pw_uid)
    (home / "job.sub").write_text("executable = job.sh\noutput = job.out\nqueue\n")
    (home / "job.sh").write_text("#!/bin/sh\necho from afar\n")
    tools = install.install().condor / "bin"
    variables = {
        "CONDOR_CONFIG": "/dev/null",
        "_CONDOR_SEC_TOKEN_DIRECTORY": str(home / "tokens.d"),
        "PATH": f"{tools}:/usr/bin",
    }

    def run(*command):
        return site.run(*as_user(list(command)), cwd=home, env=variables)

    job = output(run(*site.output("submit")["remote"].split(), "-terse")).split()[0]
    wait_for(lambda: site.job(job, "JobStatus Owner") == "4 ada", interval=1)
    output(
        run("condor_transfer_data", "-pool", f"{site.output('loadbalancers_vip')}:9618", "-name", "schedd@pool", job)
    )
    assert (home / "job.out").read_text() == "from afar\n"


def a_colleague_has_a_private_home_and_no_sudo(site, ada):
    site.submit("own", "echo mine", **ada)
    assert site.result("own", **ada) == "mine"
    for forbidden in ("ls /home/manager", "sudo -n true", "cat /etc/condor-mesos/POOL", "cat /etc/condor-mesos/*.json"):
        assert site.ssh(forbidden, **ada).returncode == (2 if forbidden.startswith("ls") else 1)
    assert "account or a group named daemon" in refusal(site.cli("user", "add", "daemon"))


def the_dashboard_needs_its_login(site):
    dashboard = site.output("dashboard")
    with requests.Session() as browser:
        browser.trust_env = browser.verify = False
        assert browser.get(dashboard["url"]).status_code == 401
        browser.auth = dashboard["username"], dashboard["password"]
        assert "<title>" in browser.get(dashboard["url"]).text
        assert browser.get(f"{dashboard['url']}api/v1/status").json()["leader"]["name"] in MASTERS
        for origin, status in (("https://elsewhere.invalid", 403), (dashboard["url"].rstrip("/"), 200)):
            assert browser.post(f"{dashboard['url']}api/v1/resume", headers={"Origin": origin}).status_code == status


def the_operator_reaches_every_kind_of_node(site):
    for name in ("schedd", "master-2", "balancer-1", "agent-0"):
        assert output(site.cli("ssh", name, "--", "sudo", "hostname")) == name
    assert "Leader: master-" in output(site.ssh("sudo condor-mesos status"))
    assert "It has agent-0, balancer-0" in refusal(site.cli("ssh", "agent-7"))


def each_role_holds_only_its_own_secrets(site):
    def held(name):
        return {
            key
            for key, value in json.loads(site.node(name).run("cat", "/etc/condor-mesos/node.json").stdout)[
                "secrets"
            ].items()
            if value
        }

    assert held("agent-0") == {"agent", "consul_member"}
    assert held("schedd") == {"signing", "consul_member"}
    assert held("balancer-0") == {"tls_seed"}
    read = (
        "import bootstrap, json; bootstrap.TRIES = 1; login = json.load(open('/etc/condor-mesos/login.json'));"
        "bootstrap.read(login | {'resource_name': 'master_document'})"
    )
    assert "403" in site.node("agent-0").run("env", "PYTHONPATH=/opt/condor-mesos", "python3", "-c", read).stderr


def the_local_squid_caches_for_the_agents(site, listener):
    proxy = output(site.node("agent-0").run("cat", "/cvmfs/ams.cern.ch/proxy")).removesuffix(";DIRECT")
    fetch = ("curl", "--silent", "--dump-header", "-", "--proxy", proxy, f"http://{ORIGIN}:{listener}/.cvmfspublished")
    assert ["X-Cache: HIT" in output(site.node("agent-0").run(*fetch)) for _ in range(2)] == [False, True]


def setting_a_node_up_again_restarts_nothing(site):
    def started(name):
        units = (
            "zookeeper consul mesos-master mesos-agent condor-mesos condor haproxy keepalived squid condor-mesos-dns"
        )
        return output(site.node(name).run("systemctl", "show", "--property=InvocationID", *units.split()))

    for name, role in (("master-1", "master"), ("agent-0", "agent"), ("schedd", "schedd"), ("balancer-0", "balancer")):
        before = started(name)
        output(site.node(name).run("condor-mesos", "node", "setup", role))
        assert started(name) == before


def the_address_moves_within_5_s_when_the_active_balancer_is_cut_off_and_returns(site):
    address, public = virtual_ip(site), site.output("loadbalancers_vip")
    (active,) = holders(site, address)
    answers, done = [time.monotonic()], threading.Event()

    def knock():
        while not done.wait(0.1):
            try:
                with socket.create_connection((public, 31042), timeout=0.5) as entry:
                    if entry.recv(3) == b"SSH":
                        answers.append(time.monotonic())
            except OSError:
                pass

    def answers_again():
        since = time.monotonic()
        wait_for(lambda: sum(answer > since for answer in answers) >= 10)

    with ThreadPoolExecutor() as threads:
        threads.submit(knock)
        try:
            site.node(active).cut_off()
            wait_for(lambda: holders(site, address) == BALANCERS)
            answers_again()
            site.node(active).reconnect()
            wait_for(lambda: len(holders(site, address)) == 1)
            answers_again()
        finally:
            done.set()
    gap = max(later - earlier for earlier, later in itertools.pairwise(answers))
    print(f"The longest silence was {gap:.1f} s")
    assert gap < 5


def a_job_outlives_the_leading_master_and_the_active_balancer_which_then_rejoin(site):
    job, address = gated(site, "outage"), virtual_ip(site)
    leader, (active,) = site.status()["leader"]["name"], holders(site, address)
    servers = site.servers()
    for name in (leader, active):
        site.sdk.compute.stop_server(servers[name])
    wait_for(lambda: site.status().get("leader", {}).get("name", leader) != leader, 120)
    site.submit("meanwhile", "echo ran")
    assert site.result("meanwhile") == "ran"
    finish(site, "outage", job)

    for name in (leader, active):
        site.sdk.compute.start_server(site.sdk.compute.wait_for_server(servers[name], "SHUTOFF", interval=1))
        site.sdk.compute.wait_for_server(servers[name], "ACTIVE", interval=1)
    health = f"curl -sf http://{site.node(leader).address}:8080/health && curl -sf http://{site.node(leader).address}:5050/health"
    wait_for(lambda: site.node(leader).run("sh", "-c", health).returncode == 0, 120)
    wait_for(lambda: site.node(active).run("systemctl", "is-active", "keepalived").returncode == 0)
    # Only if both have truly rejoined can the cluster now lose another master and the other balancer.
    successor, other = site.status()["leader"]["name"], *set(BALANCERS) - {active}
    for name in (successor, other):
        site.node(name).cut_off()
    try:
        wait_for(lambda: site.status().get("leader", {}).get("name", successor) != successor, 120)
        wait_for(lambda: (status := site.status()) and status["machines"] and is_well(status), 120)
        assert wait_for(lambda: site.ssh("getent hosts consul.service.consul").stdout.count("\n") == 2)
    finally:
        for name in (successor, other):
            site.node(name).reconnect()
    wait_for(lambda: len(holders(site, address)) == 1 and site.ssh("true").returncode == 0 and site.status())


def deploy_and_destroy_refuse_to_lose_state_or_jobs(site):
    job, before, parameters = gated(site, "guarded"), site.server_ids(), dict(site.parameters)
    for change, flags, why in (
        ({"root_volume_size": 20}, (), "master-0 holds the cluster's state"),
        ({"schedd_flavor": "m1.large"}, (), "the schedd node holds 1 job"),
        ({"number_of_masters": 5}, (), "number_of_masters cannot change"),
        ({"number_of_slaves": 0}, ("--drain-timeout=1",), "agent-0 still run jobs"),
    ):
        site.set(**change)
        assert why in refusal(site.deploy(*flags))
        site.parameters = dict(parameters)
    site.set()
    assert "the queue holds 1 job" in refusal(site.cli("destroy"))
    output(site.cli("undrain", "agent-0"))
    finish(site, "guarded", job)
    assert site.server_ids() == before


def a_replaced_schedd_node_has_the_queue_and_the_files_and_a_change_replaces_nothing_else(site, ada):
    job, before = gated(site, "replaced"), site.server_ids()
    site.submit("held", "echo later", "hold = true", **ada)
    site.set(ram_x_wn=1500, data_volume_size=2)
    said = output(site.deploy("--replace=schedd"))
    assert 'ram_x_wn: "1 GB" -> "1500"' in said
    assert {name for name, server in site.server_ids().items() if server != before[name]} == {"schedd"}
    assert site.sdk.block_storage.get_volume(site.output("data_volume_id")).size == 2
    assert output(site.ssh(WHAT_ADA_HAS, **ada)).split() == ["mine", "held.sh"]
    finish(site, "replaced", job)
    wait_for(
        lambda: 1500 in (worker["memory"] for worker in site.status()["workers"]) or not site.submit("new", "true"),
        interval=3,
    )


def an_upgrade_takes_the_masters_one_at_a_time_under_a_running_job(site):
    job, before = gated(site, "upgraded"), site.server_ids()
    releases.put_in_next(site)
    output(site.deploy())
    leader, said = site.status()["leader"]["name"], output(site.cli("upgrade"))
    order = [line.partition(":")[0] for line in said.splitlines() if "now runs" in line]
    assert (sorted(order), sorted(order[-3:]), order[-1]) == (sorted(before), MASTERS, leader)
    assert all(releases.runs_next(site, name) for name in before)
    assert not any("release-first" in releases.scheduler_program(site, name) for name in MASTERS)
    site.submit("afterwards", "echo ran")
    finish(site, "upgraded", job)
    assert (site.result("afterwards"), site.server_ids()) == ("ran", before)


def a_job_reaches_its_users_program_on_the_schedd_node(site):
    output(site.ssh("timeout 300 python3 -m http.server 30000 </dev/null &>/dev/null &"))
    site.submit("call", f"until : </dev/tcp/{site.node('schedd').address}/30000; do sleep 0.2; done; echo reached")
    assert site.result("call") == "reached"


def the_security_groups_allow_what_the_cluster_does_and_no_more(site):
    groups = flows.groups_by_address(site.sdk)
    between_agents = ("tcp", 30000)  # This cluster has one.
    assert flows.compare(site.cloud, site.sdk, groups) == ([], [between_agents])
    assert len(flows.rules_of(site.sdk, groups)) == needs.FIXED_RULES + needs.ENTRY_PORTS


def jobs_and_login_users_cannot_reach_the_control_ports(site, ada, listener):
    master, agent, schedd = (site.node(name).address for name in ("master-0", "agent-0", "schedd"))
    closed = [f"{master}/{port}" for port in (2181, 3888, 5050, 8080, 8300, 8301)]
    closed += [f"{agent}/5051", f"{agent}/8301", f"{schedd}/8301", f"{schedd}/2049", f"{schedd}/31043"]
    closed += ["127.0.0.1/8500", f"{STAND_IN}/{listener}"]
    allowed = [f"{schedd}/9618", f"{ORIGIN}/{listener}"]
    probe = f"for to in {' '.join(closed + allowed)}; do ! (exec 3<>/dev/tcp/$to) 2>/dev/null || echo $to; done"
    for name in ("agent-0", "schedd"):
        assert output(site.node(name).run("bash", "-c", probe)).split() == closed + allowed
        rules = output(site.node(name).run("nft", "list", "set", "inet", "condor_mesos", "root_only_4"))
        assert f"169.254.169.254, {STAND_IN}" in rules
    site.submit("probe", probe)
    assert site.result("probe").split() == allowed
    assert output(site.ssh(probe, **ada)).split() == allowed


def stack_delete_leaves_only_the_volume_which_a_one_file_stack_on_a_shared_network_adopts(site, ada):
    volume = site.output("data_volume_id")
    wait_for(lambda: not site.ssh("condor_q -allusers -constraint 'JobStatus < 3' -af ClusterId").stdout, interval=1)
    wait_for(lambda: not output(site.ssh("sudo ls /srv/pool/ledger/jobs")), interval=1)
    used, paid = accounts.used(site), accounts.usage(site)["total"]["paid_core_hours"]
    site.openstack("stack", "delete", "--yes", "--wait", site.name)
    assert site.inventory() == site.before
    assert [(one.id, one.status) for one in site.sdk.block_storage.volumes()] == [(volume, "available")]

    (alone := site.folder / "alone").mkdir()
    (site.folder / "horizon.yaml").rename(alone / "horizon.yaml")
    parameters = BOOTED | SMALLEST | {"network": "shared", "data_volume_id": volume, "cvmfs_repositories": ""}
    flags = [f"--parameter={name}={value}" for name, value in parameters.items()]
    site.openstack("stack", "create", "--wait", "-t", alone / "horizon.yaml", *flags, site.name)
    assert set(site.servers()) == {"master-0", "schedd"}
    assert output(site.ssh(WHAT_ADA_HAS, **ada)).split() == ["mine", "held.sh"]
    assert output(site.ssh("cat first.out")).endswith("agent-0")
    wait_for(lambda: site.status().get("jobs", {}).get("held") == 1)
    assert accounts.used(site) == used
    assert 0 < paid <= accounts.usage(site)["total"]["paid_core_hours"] < paid + 0.3


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
@pytest.mark.timeout(2700)
def test_the_life_of_a_highly_available_cluster(story):
    story(
        a_job_submitted_through_the_virtual_ip_runs_in_docker_on_the_agent,
        workers_are_found_through_consul_dns,
        a_colleague_submits_from_their_own_machine_through_the_virtual_ip,
        a_colleague_has_a_private_home_and_no_sudo,
        the_dashboard_needs_its_login,
        the_operator_reaches_every_kind_of_node,
        each_role_holds_only_its_own_secrets,
        the_local_squid_caches_for_the_agents,
        setting_a_node_up_again_restarts_nothing,
        the_address_moves_within_5_s_when_the_active_balancer_is_cut_off_and_returns,
        a_job_outlives_the_leading_master_and_the_active_balancer_which_then_rejoin,
        deploy_and_destroy_refuse_to_lose_state_or_jobs,
        a_replaced_schedd_node_has_the_queue_and_the_files_and_a_change_replaces_nothing_else,
        an_upgrade_takes_the_masters_one_at_a_time_under_a_running_job,
        a_job_reaches_its_users_program_on_the_schedd_node,
        the_security_groups_allow_what_the_cluster_does_and_no_more,
        jobs_and_login_users_cannot_reach_the_control_ports,
        stack_delete_leaves_only_the_volume_which_a_one_file_stack_on_a_shared_network_adopts,
    )
