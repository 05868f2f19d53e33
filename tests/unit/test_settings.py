"""Settings from files as people write them, from the environment and from flags."""

import json
import os
import re
from datetime import datetime

import pytest
from click.testing import CliRunner

from condor_mesos.cli.main import main
from condor_mesos.errors import SettingsError
from condor_mesos.settings import Settings, WorkerShape
from condor_mesos.settings import file as settings_file
from condor_mesos.settings.window import parse_window

CLEAN = """\
cpu_x_wn: 2
ram_x_wn: 2048
worker_idle_timeout: 90
log_level: debug
disruption_budget: 20%
worker_image: worker:1.2
mesos_masters: [m1:5050, m2:5050]
worker_attributes:
  Site: Zürich
worker_environment:
  CACHE: /data
"""
SECRET = "hunter2xyz"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(settings_file.PREFIX)]:
        monkeypatch.delenv(name)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "settings.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "settings.yaml"

    return save


@pytest.fixture
def load(saved):
    return lambda content, **flags: settings_file.load(saved(content), flags)


@pytest.fixture
def check(saved):
    def run(content, *options):
        return CliRunner().invoke(main, ["config", "check", str(saved(content)), *options], catch_exceptions=False)

    return run


def test_a_clean_file_is_read(load):
    settings = load(CLEAN)
    assert (settings.cpu_x_wn, settings.ram_x_wn, settings.worker_idle_timeout) == (2, 2048, 90)
    assert (settings.mesos_masters, settings.worker_attributes) == (("m1:5050", "m2:5050"), {"Site": "Zürich"})


AS_SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "trailing tabs": CLEAN.replace("\n", "\t\n"),
    "no-break spaces": CLEAN.replace("2048", "2\xa0GB\xa0"),
    "tabs after colons": CLEAN.replace(": ", ":\t"),
    "document marks": f"---\n{CLEAN}...\n",
    "quoted numbers": re.sub(r": (\d+)\n", r': "\1"\n', CLEAN),
    "spaces in quotes": CLEAN.replace("worker:1.2", '" worker:1.2 "').replace("m1:5050", '"m1:5050 "'),
    "units": CLEAN.replace("2048", "2 GB").replace("90", "1m 30s").replace("20%", "20 %"),
    "other units": CLEAN.replace("2048", "2GiB").replace("90", "1.5 Minutes"),
    "decimal point": CLEAN.replace(": 2\n", ": 2.0\n"),
    "leading zero": CLEAN.replace("90", "090"),
    "capitals": CLEAN.replace("debug", "DEBUG"),
    "commas": CLEAN.replace("[m1:5050, m2:5050]", "m1:5050, m2:5050,"),
    "blank values": CLEAN + 'max_workers:\ndisk_x_wn: ""\napi_port: " "\nmesos_secret: ~\npools:\n',
    "blank item": CLEAN.replace("[m1:5050, m2:5050]", "\n- m1:5050\n- m2:5050\n-"),
    "blank entries": CLEAN.replace("  Site", "  Rack:\n  Site") + "  OTHER:\n",
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(load, form):
    assert load(AS_SAVED[form]) == load(CLEAN)


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n"])
def test_an_empty_file_gives_the_defaults(load, content):
    assert load(content) == Settings()


def test_only_unquoted_attributes_become_numbers_or_truth_values(load):
    read = load('worker_attributes: {A: 7, B: "7", C: True, D: no, E: 010, F: 1.5}').worker_attributes
    assert json.dumps(read) == '{"A": 7, "B": "7", "C": true, "D": "no", "E": "010", "F": 1.5}'


@pytest.mark.parametrize(("written", "meant"), [("007", "007"), ("no", "no"), ('" a b "', " a b "), ("'!x'", "!x")])
def test_a_secret_is_kept_to_the_letter(load, written, meant):
    assert load(f"mesos_secret: {written}").mesos_login == ("condor-mesos", meant)


def test_a_pool_overrides_only_what_it_sets(load):
    settings = load(CLEAN + "pools:\n  big: {ram_x_wn: 8 GB, cpu_x_wn: , worker_attributes: {Big: true}}\n  plain:\n")
    big = settings.shape_of("big")
    assert (big.cpu_x_wn, big.ram_x_wn, big.worker_attributes) == (2, 8192, {"Site": "Zürich", "Big": True})
    assert settings.shape_of("plain") == settings.shape_of("unnamed")


ELASTIC = """\
pools:
  fixed: {cpu_x_wn: 2}
  spot:
    flavor: 42
    max: "300"
    root_volume_size: 20.5 GB
    zones: north, south
    tags: [physics]
    preemptible: yes
    takes: GPU
    bootstrap: |
      echo one
      echo two
"""


def test_only_a_pool_with_a_flavor_is_elastic(load):
    settings = load(ELASTIC)
    ((name, spot),) = settings.elastic_pools.items()
    assert (name, spot.flavor, spot.max, spot.root_volume_size, spot.takes) == ("spot", "42", 300, 21 * 1024, "gpu")
    assert (spot.zones, spot.bootstrap) == (("north", "south"), "echo one\necho two")
    assert [settings.shape_of(pool).worker_attributes for pool in settings.pools] == [{}, {"Preemptible": True}]


def test_a_pool_may_be_given_as_a_worker_shape():
    assert Settings(ram_x_wn=512, pools={"big": WorkerShape(cpu_x_wn=4)}).shape_of("big") == WorkerShape(
        cpu_x_wn=4, ram_x_wn=512
    )


@pytest.mark.parametrize(
    ("window", "inside", "outside"),
    [
        ("02:00-06:00", "01T02:00", "01T06:00"),
        ("Sat, Sunday", "07T23:59", "08T00:00"),
        ("Fri 22:00 - 4:00 UTC", "06T03:59", "05T03:59"),
        ("sun-tue 00:00-24:00", "02T12:00", "03T12:00"),
    ],
)
def test_a_window_holds_its_days_and_hours(window, inside, outside):
    moments = (datetime.fromisoformat(f"2024-01-{day}Z").timestamp() for day in (inside, outside))  # The 1st: Monday.
    assert [parse_window(window).holds(moment) for moment in moments] == [True, False]


ALIASES = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 8)}]\n" for old, new in zip("abcde", "bcdef", strict=True)
)
REFUSED = [
    ("cpu_x_vm: 2", "did you mean cpu_x_wn?"),
    ("Max-Workers: 2", "did you mean max_workers?"),
    ("pools: {big: {ram: 2000}}", "pools.big: unknown setting 'ram'; did you mean ram_x_wn?"),
    ("pools: {a: {flavor: x, max: 200}, b: {flavor: y, max: 101}}", "add up to 301 VMs, and one stack holds 300"),
    ("pools: {a: {max: 5}}", "max needs flavor"),
    ("pools: {a: {flavor: x, min: 3, max: 2}}", "min (3) exceeds max (2)"),
    ("pools: {a: {flavor: x, root_volume_size: 40}}", "such as 40 GB"),
    ("pools: {a: {flavor: x, takes: gpus}}", "write all, gpu, or a ClassAd expression"),
    ("pools: {a: {flavour: x}}", "did you mean flavor?"),
    ("flavor: x", "move it under that pool's name"),
    ("maintenance_window: weekends", "such as Sat,Sun"),
    ("maintenance_window: 25:00-26:00", "such as Sat,Sun"),
    ("zzz: 2", "config sample"),
    ("cpu_x_wn: 1.5", "cpu_x_wn is '1.5'"),
    ("cpu_x_wn: 0", "greater than or equal to 1"),
    ("docker_cpu_x_wn: nan\ncpu_x_wn: 1", "docker_cpu_x_wn is 'nan'"),
    ("ram_x_wn: 2,000", "no thousands separator"),
    ("ram_x_wn: " + "9" * 400, "ram_x_wn"),
    ("worker_idle_timeout: 1:30", "such as 90 (seconds)"),
    ("worker_idle_timeout: " + "1" * 200_000 + "!", "such as 90 (seconds)"),
    ("mesos_masters: master", "host:port"),
    ("mesos_masters: master:70000", "at most 65535"),
    ("worker_attributes: {Cpus: 4}", "sets this attribute itself"),
    ("worker_attributes: [a]", "`name: value` pairs"),
    ("worker_idle_timeout: 1h\nworker_orphan_timeout: 1h", "(1h) must be shorter than worker_orphan_timeout (1h)"),
    ("zookeeper_session_timeout: 30m", "must be shorter than job_lease (20m)"),
    ("mesos_failover_timeout: 10m", "job_lease (20m) must be shorter than mesos_failover_timeout"),
    ("docker_ram_x_wn: 2000", "needs ram_x_wn"),
    ("number_of_wn_instances: 3\nmax_workers: 2", "exceeds max_workers"),
    ("cpu_x_wn: 2\ncpu_x_wn: 4", "line 2: 'cpu_x_wn' is given twice"),
    ("cpu_x_wn:\xa02\nram_x_wn: 2000", "a plain space after the colon"),
    ("cpu_x_wn:2", "a plain space after the colon"),
    ("pools:\n\tbig: {}", "line 2: found character that cannot start any token. Write"),
    ("mesos_secret: !abc", "quote values"),
    ("mesos_secret: &abc", "quote values"),
    ("# Zürich".encode("latin-1"), "Save it as UTF-8"),
    ("#" * (settings_file.MAX_BYTES + 1), "larger than the limit"),
    ("pools: " + "[" * 20 + "]" * 20, "nested deeper than the limit"),
    ("pools: " + "[" * 100_000, "nest"),
    ("pools: &loop [*loop]", "past the limit"),
    (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "past the limit"),
    (ALIASES, "past the limit"),
]


@pytest.mark.parametrize(("content", "advice"), REFUSED, ids=[str(content)[:30] for content, _ in REFUSED])
def test_a_bad_file_is_refused_with_advice_and_no_traceback(check, content, advice):
    result = check(content)
    assert (result.exit_code, result.stdout) == (1, "")
    assert advice in result.stderr


@pytest.mark.parametrize("name", ["absent.yaml", "."])
def test_a_file_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(SettingsError, match=f"Cannot read {re.escape(str(tmp_path))}"):
        settings_file.load(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        "mesos_secret: {}",
        "mesos_secret: [{}]",
        "mesos_secret: *{}",
        "mesos_secret: !{}",
        "mesos_secret: {}: more",
        'mesos_secret: "{}',
        "mesos_secert: {}",
        "mesos_secret={}: more",
        "{{mesos_secret:{}}}",
        "cpu_x_wn: 2\n mesos_secret:{}",
        "registry_password: {}",
        "mesos_secret: {}\ncpu_x_wn: many",
        "mesos_masters: zk://user:{}@host:2181/mesos",
    ],
)
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_secret_is_never_echoed(check, content, options):
    output = check(content.format(SECRET), *options).output
    assert output
    assert SECRET not in output


def test_flags_override_the_environment_which_overrides_the_file(load, monkeypatch):
    for name in ("RAM_X_WN", "MAX_WORKERS", "API_PORT"):
        monkeypatch.setenv(f"CONDOR_MESOS_{name}", "500\r")
    monkeypatch.setenv("CONDOR_MESOS_CPU_X_WN", "")
    settings = load(CLEAN, max_workers="7", api_port="")
    assert (settings.cpu_x_wn, settings.ram_x_wn, settings.max_workers, settings.api_port) == (2, 500, 7, 500)


def test_flags_take_lists_and_maps(load):
    flags = {"mesos_masters": "[m1:5050, m2:5050]", "worker_attributes": "{Site: Zürich}"}
    settings = load("", worker_environment="CACHE: /data", zookeeper_hosts="z1:1,z2:2", **flags)
    assert all(getattr(settings, key) == getattr(load(CLEAN), key) for key in (*flags, "worker_environment"))
    assert settings.zookeeper_hosts == ("z1:1", "z2:2")


def test_the_sample_is_valid_as_printed_and_with_every_setting_uncommented(load):
    sample = CliRunner().invoke(main, ["config", "sample"]).stdout
    assert load(sample) == Settings()
    assert load(re.sub(r"(?m)^# ", "", sample)).model_fields_set >= {
        name for name, field in Settings.model_fields.items() if field.examples or field.default
    }


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_what_check_prints_reads_back_the_same(check, load, options):
    content = CLEAN + 'pools: {big: {ram_x_wn: 8 GB, worker_attributes: {Rack: "7", Fast: true}}}\nclaim_timeout: 250ms'
    for text in (content, ELASTIC):
        assert load(check(text, *options).stdout) == load(text)
