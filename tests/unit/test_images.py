"""Images that the leader makes: the real core and cloud thread, on stand-ins for the cloud and for the trial's job."""

import base64
import functools
import json
import re
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from condor_mesos.cloud import images
from condor_mesos.cloud.provider import OwnImage, Recipe, RefusedError
from condor_mesos.deploy import deployment
from condor_mesos.errors import CloudError
from condor_mesos.node import building, joining
from condor_mesos.node.document import Document
from condor_mesos.planner.resources import Resources
from condor_mesos.planner.snapshot import Agent, Levers
from condor_mesos.provision import agent, host, sealing, systemd, worker_image
from condor_mesos.report import logs, why
from condor_mesos.scheduler import events
from condor_mesos.scheduler.vms import admission, cloud_work
from condor_mesos.scheduler.vms.images import CALM_SECONDS, FIRST_RETRY, RENEW_AFTER
from condor_mesos.scheduler.vms.records import new_name
from condor_mesos.settings import Settings
from tests.unit.fake_cloud import World
from tests.unit.fake_stack import ElasticLeader, ElasticPool, FakeHeat
from tests.unit.test_reconciler import MASTER


class Glance(FakeHeat):
    def __init__(self):
        super().__init__()
        self.images, self.boots, self.forbids, self.glance_down, self.trials = {}, {}, False, False, {}

    def own_images(self):
        if self.glance_down:
            raise CloudError("Glance does not answer")
        return list(self.images.values())

    def boot_from(self, images):
        self.boots = images

    def image_of(self, vm):
        return self.boots.get(vm.pool, "stock")

    def snapshot(self, server_id, recipe, now):
        if self.forbids:
            raise RefusedError("Policy doesn't allow os_compute_api:servers:create_image to be performed.")
        self.images[server_id] = OwnImage(server_id, f"image-of-{server_id}", recipe, now, "saving", False)

    def approve(self, image):
        self.images[image.id] = image._replace(proven=True)

    def delete_image(self, image):
        assert image.id not in {vm.image for vm in self.template.values()}, "a VM uses it"
        del self.images[image.id]


class Leader(ElasticLeader):
    def __init__(self, pool):
        super().__init__(pool)
        self.work = cloud_work.CloudWork(pool.settings, self.inbox.append, self.store.fence)
        self.work._connect = lambda _: pool.cloud
        self.work._images._start_trial = lambda image: SimpleNamespace(
            outcome=lambda: pool.cloud.trials.setdefault(image), stop=lambda: None
        )

    def reconcile(self):
        self.inbox.append(self.work._sync(self.core.vms.desired(self.core.settings), self.pool.mesos.now))


class Pool(ElasticPool):
    leader_type = Leader

    def __init__(self, folder, **settings):
        self.document, cloud = folder / "node.json", Glance()
        self.install()
        self.given = {"pools": {"cpu": {"flavor": "m1.medium", "bootstrap": "echo secret-licence"}}, "spare_cores": 0}
        self.given |= {"cluster_document": str(self.document), **settings}
        super().__init__(Settings(**self.given), cloud, lambda: self.agents_of(cloud))

    @staticmethod
    def agents_of(cloud):
        return {name: vm for name, vm in cloud.servers.items() if not vm.is_builder}

    def install(self, *packages):
        ceph = {"/data": {"type": "ceph", "source": "a:/b", "secret": "secretKey"}}
        more = {"code": {"password": "secret-login"}, "shares": {"shared_mounts": ceph}}
        self.document.write_text(json.dumps(MASTER | more | {"software": {"packages": packages}}))

    def run(self, passes=6, seconds=1):
        for _ in range(passes):
            self.cloud.work()
            self.tick(seconds)
        return self

    def builder(self):
        (name,) = (name for name, vm in self.run().cloud.servers.items() if vm.is_builder)
        return name

    def build(self, fault=""):
        self.leader.inbox.append(events.Built(name := self.builder(), fault))
        self.run()
        return name

    def upload(self, image):
        self.cloud.images[image] = self.cloud.images[image]._replace(status="active")
        self.run()

    def make_image(self, outcome=""):
        self.upload(image := self.build())
        self.cloud.trials[image] = outcome
        self.run()
        return image

    def problems(self):
        return " ".join(one["message"] for one in self.leader.status()["problems"])

    def next_vm(self):
        self.submit(1, cpus=2)
        before = set(self.run(0).vms)
        (name,) = self.run(12).vms.keys() - before
        return self.cloud.template[name]


@pytest.fixture
def pool(tmp_path):
    return Pool(tmp_path)


def test_a_pool_uses_its_image_only_once_a_job_has_run_on_it_and_keeps_its_vms(pool):
    pool.upload(image := pool.build())
    early = pool.next_vm()
    pool.cloud.trials[image] = ""
    assert (early.image, pool.run().next_vm().image) == ("stock", image)
    assert (len(pool.cloud.servers), pool.problems()) == (2, "")
    assert pool.leader.status()["failed_vms"] == []
    assert {vm["state"] for vm in pool.leader.status()["vms"]} == {"joined"}


@pytest.mark.parametrize("gone", ["cpu.0a1b.trial", "Old_Pool"])
def test_a_vm_that_mesos_lists_after_its_pool_has_gone_is_not_missed_as_a_fixed_agent(pool, gone):
    for name in (new_name(gone), "agent-0"):
        pool.mesos.agents[name] = Agent(name, name, gone, Resources(2, 8000, 5000))
    pool.run().mesos.agents.clear()
    assert pool.run().problems().startswith("Mesos has lost touch with agent-0. ")


def test_a_trial_vm_is_not_said_to_go_because_a_pool_has_been_removed():
    world = World({"a.0a1b.trial": {"flavor": "c2", "min": 1}})
    world.run(200).configure({"a": {"flavor": "c2"}})
    assert [reason for _, reason in world.run(200).removed.values()] == ["its work on an image is over"]


def test_boots_with_and_without_an_image_are_not_mixed(pool):
    pool.upload(image := pool.build())
    pool.leader.core.state.boots = {"cpu": (400, 409), "cpu.0a1b.trial": (38,), "gpu": (500,)}
    pool.cloud.trials[image] = ""
    assert pool.run().leader.core.state.boots == {"cpu": (38,), "gpu": (500,)}
    del pool.cloud.images[image]
    assert pool.run().leader.core.state.boots == {"gpu": (500,)}
    said = [one.message for one in pool.leader.core.journal.entries if one.kind == "image"]
    assert re.fullmatch(".*gets its snapshot. New VMs .* no image any more.*", " ".join(said))


def test_a_failed_builders_output_outlasts_it(pool):
    name = pool.build(fault := "step 'install `packages`' failed: " + "E: no such package. " * 50)
    assert logs.describe(pool.run(10).leader.report, name, pytest.fail)["console"] == fault


def test_why_offers_no_job_the_builders_pool(pool):
    pool.builder()
    pool.submit(1, cpus=99)
    (answer,) = why.explain(pool.run().leader.report, "", None)["answers"]
    assert "(pool cpu)" in answer["advice"]


def test_a_builder_gets_no_secret_and_not_the_pools_bootstrap(pool, monkeypatch):
    monkeypatch.setattr(building, "package", lambda _: "#")
    name = pool.builder()
    script = admission.admit(pool.leader.report, name, joining.token(Document.read(pool.document), name))
    written = {path: base64.b64decode(text).decode() for text, path in re.findall(r"echo '(.*)' .*>(.*)\)", script)}
    given = written["/etc/condor-mesos/given.json"]
    assert Document.parse(json.loads(given)).shares.shared_mounts["/data"].type == "ceph"
    assert not re.search("secret-|secretKey", script + "".join(written.values()))


@pytest.mark.parametrize("stage", ["building", "uploading", "trying"])
def test_a_new_leader_goes_on_with_the_same_builder_and_image(pool, stage):
    name = pool.builder()
    if stage != "building":
        pool.build()
    if stage == "trying":
        pool.upload(name)
    pool.restart()
    if stage == "building":
        pool.build()
    assert set(pool.run().cloud.servers) == (set() if stage == "trying" else {name})
    pool.upload(name)
    pool.cloud.trials[name] = ""
    assert (pool.run().cloud.boots, pool.cloud.built, pool.cloud.servers) == ({"cpu": name}, {name}, {})


def forbidden(pool):
    pool.cloud.forbids = True
    pool.build()


def dropped(pool):
    del pool.cloud.images[pool.build()]


def unbuildable(pool):
    pool.cloud.refusing = "No such flavor"
    pool.run()
    pool.cloud.refusing = ""


@pytest.mark.parametrize(
    ("fail", "words"),
    [
        (lambda pool: pool.build("step 'install `packages`' failed"), "install `packages`"),
        (forbidden, "Policy doesn't allow"),
        (dropped, "dropped the snapshot"),
        (unbuildable, "No such flavor"),
        (lambda pool: pool.run(38, 100), "has not finished in 1h"),
        (lambda pool: pool.make_image("its job is held: no /bin/sh"), "no /bin/sh"),
    ],
)
def test_a_failed_build_leaves_nothing_says_why_and_is_tried_again_later(pool, fail, words):
    fail(pool)
    assert (pool.run(10).cloud.servers, pool.cloud.images) == ({}, {})
    assert re.search(f"so its VMs install as they boot: .*{words}", pool.problems())
    assert pool.next_vm().image == "stock"
    pool.cloud.forbids = False
    pool.run(1, FIRST_RETRY).make_image()
    assert (len(pool.cloud.boots), pool.problems()) == (1, "")


def test_a_monthly_renewal_keeps_the_last_good_image_until_it_works_and_no_vm_uses_the_old_one(tmp_path):
    pool = Pool(tmp_path, max_machine_age="90d")
    first = pool.make_image()
    busy = pool.next_vm()
    pool.run(1, RENEW_AFTER).make_image("its job is held")
    assert (pool.cloud.boots, "keep its last one" in pool.problems()) == ({"cpu": first}, True)
    second = pool.run(1, FIRST_RETRY).make_image()
    assert (pool.cloud.boots, set(pool.cloud.images)) == ({"cpu": second}, {first, second})
    pool.finish_on(busy.name)
    assert set(pool.run(30, 10).cloud.images) == {second}


def test_other_packages_get_a_new_builder_and_until_then_vms_install_as_they_boot(pool):
    first = pool.make_image()
    pool.install("r-base")
    outdated = pool.builder()
    assert pool.cloud.boots == {}
    pool.install("r-base", "octave")
    pool.leader.inbox.append(events.Built(outdated, ""))
    assert (pool.builder() != outdated, set(pool.cloud.images)) == (True, {first})
    pool.install()
    assert (pool.run().cloud.boots, pool.cloud.servers) == ({"cpu": first}, {})


def test_a_builder_gives_its_quota_to_a_waiting_job(pool):
    pool.cloud.cores = 2
    pool.builder()
    pool.submit(1, cpus=2)
    (name,) = pool.run(15).busy()
    assert set(pool.cloud.servers) == {name}


@pytest.mark.parametrize("hold", ["quota", "pause", "pause --scale-down"])
def test_a_snapshot_waits_for_its_trial_for_as_long_as_the_work_is_held(pool, hold):
    pool.upload(image := pool.build())
    state, pool.cloud.cores = pool.leader.core.state, 0
    if hold == "quota":
        pool.submit(1, cpus=2)
    state.levers = replace(state.levers, paused=hold == "pause", scale_down_paused=hold.endswith("down"))
    assert set(pool.run().run(80, 100).leader.core.settings.pools) == {"cpu"}
    state.levers, pool.idle, pool.cloud.trials[image] = Levers(), [], ""
    assert (pool.run().run(1, CALM_SECONDS).run().cloud.boots, pool.problems()) == ({"cpu": image}, "")


def test_a_builder_goes_while_scale_down_is_paused(pool):
    pool.builder()
    pool.leader.core.state.levers = Levers(scale_down_paused=True)
    assert pool.run().cloud.servers == {}


def test_a_pool_whose_builder_does_not_fit_holds_up_no_other(tmp_path):
    pool = Pool(tmp_path, pools={"big": {"flavor": "m1.large"}, "cpu": {"flavor": "m1.small"}}, max_cores=2)
    assert pool.run().problems() == ""
    image = pool.run(2, 400).make_image()
    assert pool.cloud.boots == {"cpu": image}
    assert re.match("The new image of pool big has failed.*no room for its builder", pool.problems())


def test_an_image_outlasts_a_moment_in_which_its_stock_image_cannot_be_found(pool):
    image = pool.make_image()
    pool.cloud.hardware = lambda _: {}
    assert set(pool.run().cloud.images) == {image}


@pytest.mark.parametrize(("script", "dropped"), [("true", False), ("echo >>etc/pip.conf", True)])
def test_a_worker_image_that_lacks_what_the_bootstrap_wrote_is_dropped(tmp_path, monkeypatch, script, dropped):
    (tmp_path / "etc").mkdir()
    monkeypatch.setattr(host, "ETC", tmp_path / "own")
    monkeypatch.setattr(host, "write", lambda path, text, *_: write_program(path, text))
    monkeypatch.setattr(systemd, "STAMPS", tmp_path / "own")
    monkeypatch.setattr(worker_image, "files", functools.partial(worker_image.files, root=tmp_path))
    monkeypatch.setattr(host, "run", lambda script: subprocess.run(script, cwd=tmp_path, check=True))
    monkeypatch.setattr(host, "attempt", lambda *command: commands.append(command[:3]))
    commands = []
    agent.run_bootstrap(SimpleNamespace(bootstrap=script))
    assert commands == [("docker", "image", "rm")] * dropped


def write_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o700)
    return path


def test_the_setting_turns_it_off_and_the_images_go(pool):
    pool.make_image()
    pool.configure(Settings(**pool.given, build_images=False))
    assert (pool.run().cloud.images, pool.cloud.boots, pool.cloud.servers) == ({}, {}, {})


def test_while_glance_is_down_vms_still_come_from_the_last_image(pool):
    image = pool.make_image()
    pool.cloud.glance_down = True
    assert (pool.next_vm().image, "Glance does not answer" in pool.problems()) == (image, True)


def test_an_image_that_glance_will_not_delete_holds_up_no_other(pool):
    def refuse(image):
        raise RefusedError("The image is in use")

    pool.cloud.delete_image = refuse
    pool.make_image("its job is held")
    image = pool.run(1, FIRST_RETRY).make_image()
    assert (pool.cloud.boots, pool.problems()) == ({"cpu": image}, "The image is in use")


def test_a_users_snapshot_of_one_of_our_vms_is_not_taken_for_ours():
    marks = {images.PROPERTY: json.dumps(["ours", "cpu", "inputs", "code", 7]), images.OWNER: "id pool"}
    listed = [
        SimpleNamespace(id=name, name=name, status="active", tags=[], properties=properties)
        for name, properties in {
            "ours": marks,
            "backup": marks,
            "plain": {},
            "odd": marks | {images.PROPERTY: "1"},
        }.items()
    ]
    session = SimpleNamespace(project_id="", sdk=SimpleNamespace(image=SimpleNamespace(images=lambda **_: listed)))
    own = OwnImage("ours", "ours", Recipe("cpu", "inputs", "code"), 7, "active", False)
    assert images.Images(session).of_stacks() == {("id", "pool"): [own]}


@pytest.mark.parametrize(
    ("queue", "found"), [([(1, "trial"), (1, "trial"), (0, "")], 0), ([(2, "trial")], 2), ([(1, "")], 1)]
)
def test_destroy_waits_for_the_job_that_tries_an_image_and_for_no_other(monkeypatch, queue, found):
    answers = (
        {"jobs": {"idle": jobs, "running": 0, "held": 0, "stale": False}, "pools": [{"name": f"cpu.3fa2.{duty}"}]}
        for jobs, duty in queue
    )
    monkeypatch.setattr(deployment.access, "api", lambda _: SimpleNamespace(status=lambda: next(answers)))
    monkeypatch.setattr(deployment, "POLL_SECONDS", 0)
    assert deployment.queued_jobs(None) == found


def test_a_sealed_machine_keeps_its_programs_and_nothing_of_its_own(tmp_path):
    own = "etc/condor-mesos/join-token etc/ssh/ssh_host_ed25519_key var/lib/cloud/instances/1/user-data.txt"
    own += " home/manager/.ssh/authorized_keys var/log/journal/0123/system.journal etc/machine-id"
    kept = ["etc/ssh/sshd_config", "var/lib/docker/image/layers"]
    for name in (*own.split(), *kept):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    sealing.forget(tmp_path, "manager")
    left = (path for path in tmp_path.rglob("*") if path.is_file() and path.read_text())
    assert sorted(str(path.relative_to(tmp_path)) for path in left) == kept
