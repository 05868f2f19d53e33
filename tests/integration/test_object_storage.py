"""Jobs that name s3:// URLs, on a local pool and a real S3 server with TLS."""

import codecs
import contextlib
import hashlib
import json
import os
import re
from pathlib import Path

import psutil
import pytest

from condor_mesos.executor.s3 import transfers
from condor_mesos.executor.s3.errors import TransferError
from condor_mesos.executor.s3.keys import Keys
from condor_mesos.executor.s3.store import Store
from tests import object_store
from tests.harness import CLI, HELD, wait_for
from tests.object_store import ACCESS, READER_ACCESS, READER_SECRET, SECRET

EXAMPLE = Path(__file__).parents[2] / "examples/object-storage"
MB = 10**6
ODD = "a b+ü%41 &=.txt"
UNKNOWN_ACCESS, WRONG_SECRET = "EVE9TRL3ACCESSKEY", "wrongSecret55e1Key"
KEYS = (ACCESS, SECRET, READER_ACCESS, READER_SECRET, UNKNOWN_ACCESS, WRONG_SECRET)
LEAK = re.compile("|".join([*map(re.escape, KEYS), "AWS4-HMAC", "X-Amz-(Signature|Credential)", "Signature=\\w{64}"]))


@pytest.fixture
def store(tmp_path_factory):
    running = object_store.ObjectStore(tmp_path_factory.mktemp("store"))
    try:
        running.wait()
        yield running
    finally:
        running.stop()


@pytest.mark.timeout(600)
@pytest.mark.long
def test_jobs_read_and_write_objects_and_show_no_key(store, pool_of, tmp_path, monkeypatch):
    """It is one test so that it takes one pool, however the tests are shared out."""
    pool = pool_of(agents=1, worker_idle_timeout="10m")
    store.put(f"in/{ODD}", b"odd\n")
    store.put("in/below/plain", b"plain\n")
    assert "set object_storage" in refusal(pool)
    assert "set object_storage" in s3_keys(pool, ACCESS, SECRET).stderr

    pool.up(object_storage=store.url, object_storage_ca_certificate=store.authority)
    only_good_keys_are_stored(pool)
    the_example_moves_200_mb_past_the_schedd(pool, store)
    names_and_folders_arrive(pool, store)
    faults_hold_the_job(pool)
    nothing_shows_a_key(pool)

    pool.up(shared_homes=False)
    keys_go_with_the_job_and_do_not_come_back(pool, store)
    nothing_shows_a_key(pool)
    assert pool.run(*CLI, "s3-keys", "--remove") and not (pool.pool.home / ".s3-keys").exists()
    assert "stored no keys" in refusal(pool)
    the_client_trusts_one_authority_and_gives_up_in_the_end(store, tmp_path, monkeypatch)


def s3_keys(pool, access, secret):
    result = pool.attempt(*CLI, "s3-keys", stdin=f"{access}\n{secret}\n")
    assert not LEAK.search(result.stdout + result.stderr) and "Traceback" not in result.stderr
    return result


def refusal(pool, *options, **commands):
    description = pool.description(transfer_input_files="s3://data/in/below/plain", **commands)
    result = pool.attempt("condor_submit", *options, stdin=description)
    assert result.returncode
    return result.stderr


def finished(pool, cluster, jobs=1):
    def left():
        queued = pool.queue(cluster)
        assert [job["HoldReason"] for job in queued if job["JobStatus"] == HELD] == []
        return not queued and len(pool.history(cluster)) == jobs

    wait_for(left, 200, interval=0.5)
    assert {job["ExitCode"] for job in pool.history(cluster)} == {0}


def hold_reason(pool, cluster):
    def fate():
        jobs = pool.queue(cluster)
        assert jobs, "The job left the queue."
        return jobs[0].get("HoldReason")

    return wait_for(fate, interval=0.5)


def only_good_keys_are_stored(pool):
    wrong = s3_keys(pool, ACCESS, WRONG_SECRET)
    assert (wrong.returncode, "refused your secret key" in wrong.stderr) == (1, True)
    assert "Run `condor-mesos s3-keys`" in refusal(pool)
    assert pool.launched() == []
    assert "accepts the keys" in s3_keys(pool, ACCESS, SECRET).stdout
    assert (pool.pool.home / ".s3-keys").stat().st_mode & 0o777 == 0o600
    assert "signs no URL" in refusal(pool, aws_access_key_id_file="/dev/null", aws_secret_access_key_file="/dev/null")


def bytes_through(schedd):
    """All that it and its shadows have read and written. The kernel adds a child's count to its parent's at the end."""

    def has_no_shadow():
        with contextlib.suppress(psutil.NoSuchProcess):
            return all("shadow" not in child.name() for child in schedd.children())

    wait_for(has_no_shadow)
    counts = schedd.io_counters()
    return counts.read_chars + counts.write_chars


def the_example_moves_200_mb_past_the_schedd(pool, store):
    """The store goes away once in the download, and once in the upload."""
    block, schedd, folder = os.urandom(MB // 2 - 1).hex() + "\n", pool.process("schedd"), pool.pool.home / "example"
    store.put("input.txt", (block + "x").encode() * 200)
    pool.run("cp", "-r", EXAMPLE, folder)
    store.relay.breaks = {"down": 120 * MB, "up": 70 * MB}
    before = bytes_through(schedd)
    job = int(pool.run("sh", "-c", 'cd "$0"; condor_submit -terse bucket=data job.sub', folder).partition(".")[0])
    finished(pool, job)
    direct = bytes_through(schedd) - before

    wanted = codecs.encode(block + "x", "rot13").encode() * 200
    assert hashlib.sha256(store.get(f"results/{job}.txt")).digest() == hashlib.sha256(wanted).digest()
    assert (folder / "job.out").read_text() == f"Wrote {200 * MB} bytes\n"
    assert {file.name for file in folder.iterdir()} == {"job.sub", "rotate.sh", "job.out", "job.err", "job.log"}
    assert store.relay.turned_away == 4
    assert 200 * MB < store.relay.passed["down"] < 250 * MB, "The download goes on from where it broke off."
    assert 200 * MB < store.relay.passed["up"] < 280 * MB, "Only one part is sent again."

    (pool.folder / "plain").write_bytes(bytes(20 * MB))
    before = bytes_through(schedd)
    finished(pool, pool.submit(transfer_input_files="plain", request_disk="100MB"))
    ordinary = bytes_through(schedd) - before
    print(f"The schedd moved {direct:,} bytes for two objects of 200 MB, and {ordinary:,} for a file of 20 MB.")
    assert direct < 10 * MB < 20 * MB <= ordinary


def names_and_folders_arrive(pool, store):
    make = f"mkdir -p out/deep; echo one >'out/{ODD}'; echo two >out/deep/two; : >empty"
    reads = pool.submit(f"cat '{ODD}'; ls -A", transfer_input_files=f"s3://data/in/{ODD}")
    reads_folder = pool.submit(f"cat '{ODD}' below/plain", transfer_input_files="s3://data/in/")
    sends = pool.submit(make, transfer_output_files="out, empty", output_destination="s3://data/sent")
    remaps = pool.submit(make, transfer_output_files="out", transfer_output_remaps='"out = s3://data/re named"')
    factory = pool.submit("echo $JOB", 2, output="s3://data/printed/$(Process)", max_idle=2)
    odd_rules = [
        pool.submit(input="s3://data/in/below/plain", requirements=rule)
        for rule in (r'size("a\b") == 3', r'size("$(DOLLAR)(x)\b") == 6')
    ]
    for job in (reads, reads_folder, sends, remaps, *odd_rules):
        finished(pool, job)
    finished(pool, factory, 2)
    assert pool.output(reads).startswith("odd\n") and ".s3-keys" not in pool.output(reads)
    assert pool.output(reads_folder) == "odd\nplain\n"
    wanted = {
        f"sent/out/{ODD}": b"one\n",
        "sent/out/deep/two": b"two\n",
        "sent/empty": b"",
        f"re named/{ODD}": b"one\n",
        "re named/deep/two": b"two\n",
        **{f"printed/{number}": f"{factory}.{number}\n".encode() for number in range(2)},
    }
    assert {key: store.get(key) for key in wanted} == wanted


def faults_hold_the_job(pool):
    def holds(causes):
        for job, words in causes.items():
            assert re.search(words, hold_reason(pool, job))

    def reader(url="s3://data/in/below/plain"):
        return pool.submit(transfer_input_files=url, log="held.log")

    s3_keys(pool, READER_ACCESS, READER_SECRET)
    writer = pool.submit("head -c 20000000 /dev/zero >big", output_destination="s3://data/denied", log="held.log")
    holds(
        {
            reader("s3://data/in/none"): "no such object.*s3://data/in/none",
            reader("s3://absent/key"): "no such bucket.*s3://absent/key",
            writer: "refused your keys.*AccessDenied.*s3://data/denied/big",
        }
    )
    # Keys that were good when they were stored, and have been revoked since.
    (pool.pool.home / ".s3-keys").write_text(Keys(UNKNOWN_ACCESS, SECRET).text())
    holds({reader(): "refused your access key.*s3-keys"})
    (pool.pool.home / ".s3-keys").write_text(Keys(ACCESS, WRONG_SECRET).text())
    holds({(refused := reader()): "refused your secret key.*s3-keys"})
    assert pool.attempt(*CLI, "s3-keys", "--check").returncode == 1
    s3_keys(pool, ACCESS, SECRET)
    pool.run("condor_release", refused)
    finished(pool, refused)


def keys_go_with_the_job_and_do_not_come_back(pool, store):
    old = set(pool.launched())
    wait_for(lambda: not old & pool.workers().keys())
    body = "id -un >who; stat -c %a .s3-keys; cat plain"
    reads = pool.submit(body, transfer_input_files="s3://data/in/below/plain")
    sends_all = pool.submit("id -un >who", transfer_output_files="./", output_destination="s3://data/all")
    finished(pool, reads)
    finished(pool, sends_all)
    assert pool.output(reads) == "600\nplain\n"
    assert (pool.folder / "who").exists() and not (pool.folder / ".s3-keys").exists()
    assert store.get("all/who").startswith(b"slot1_") and store.get("all/.s3-keys") is None
    assert "Add the file .s3-keys" in refusal(pool, "-spool")


def nothing_shows_a_key(pool):
    """Each place must show a word of these jobs, or else the search would be of the wrong files."""

    def read(*patterns, top=pool.directory):
        files = [file for pattern in patterns for file in top.glob(pattern) if file.is_file()]
        return "".join(file.read_text(errors="replace") for file in files)

    wait_for(lambda: "rotate.sh" in read("state/ledger/ledger.sqlite*"))
    workers = [read("log/*", top=folder) for folder in Path(pool.settings.worker_dir).iterdir()]
    places = {
        "queue": (pool.run("condor_q", "-long"), "NoSuchKey"),
        "history": (pool.run("condor_history", "-long"), "SignatureDoesNotMatch"),
        "spool": (read("state/condor/spool/**/*"), "s3://data/input.txt"),
        "event logs": (read("held.log", "pool/home/example/job.log", top=pool.folder), "InvalidAccessKeyId"),
        "head node's logs": (read("log/**/*"), "AccessDenied"),
        "workers' logs": ("".join(workers), "s3://data/in/below/plain"),
        "Mesos's sandboxes": (read("state/agent-1/slaves/**/*"), "wn-"),
        "collector": (pool.run("condor_status", "-any", "-long"), "HasObjectStorage"),
        "ledger": (read("state/ledger/**/*"), "rotate.sh"),
        "status": (json.dumps(pool.status()), "wn-"),
    }
    assert LEAK.search(read("home/.s3-keys"))
    assert [place for place, (text, word) in places.items() if word not in text] == []
    assert {place: found[0] for place, (text, _) in places.items() if (found := LEAK.search(text))} == {}


def the_client_trusts_one_authority_and_gives_up_in_the_end(store, tmp_path, monkeypatch):
    def client(authority):
        return transfers.Transfers(Store(Keys(ACCESS, SECRET), store.url, "RegionOne", authority), patience=0)

    with pytest.raises(TransferError, match=r"certificate is not trusted.*object_storage_ca_certificate"):
        client(None).download("s3://data/ready", tmp_path / "got")
    assert client(store.authority).download("s3://data/ready", tmp_path / "got") == 3

    monkeypatch.setattr(transfers, "PART_SIZE", 5 * 2**20)
    monkeypatch.setattr(transfers, "MOST_PARTS", 2)
    (tmp_path / "large").write_bytes(content := os.urandom(11 * 2**20 + 1))
    client(store.authority).upload(tmp_path / "large", "s3://data/large")
    assert store.get("large") == content
    with Store(Keys(ACCESS, SECRET), store.url, "RegionOne", store.authority).open("HEAD", "data/large") as answer:
        assert answer.headers["etag"].endswith('-2"'), "Parts grow, so that there are never too many."

    store.relay.breaks = {"up": store.relay.passed["up"] + 7 * 2**20}
    with pytest.raises(TransferError, match=f"{store.url} has not answered.*Release the job"):
        client(store.authority).upload(tmp_path / "large", "s3://data/broken")
    assert store.get("broken") is None
