"""What a row of the table is, and how all rows run at once on one pool."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from condor_mesos.local.pool import account
from tests.harness import COMPLETED, HELD

REMOVED = 3
HEADER = "executable = job.sh\noutput = out\nerror = err\nrequest_memory = 64\nrequest_disk = 50MB\n"
# A job counts its own starts, and `pause` tells the test that it has come this far.
PREAMBLE = """#!/bin/sh
echo >>{control}/starts
START=$(wc -l <{control}/starts) CHIRP={chirp}
pause() {{ : >{control}/paused$START; until [ -e {control}/go$START ]; do sleep 0.3; done; }}
"""
ATTRIBUTES = "ClusterId,ProcId,JobStatus,ExitCode,ExitBySignal,ExitSignal,NumJobStarts,HoldReasonCode,HoldReasonSubCode"
SOMETHING, ANYTHING = "(some text)", "(any text, or none)"  # For files that differ from run to run.


@dataclass(frozen=True)
class Case:
    """A submit file, the script that it runs, and what plain HTCondor makes of them.

    `$(far)` is a folder that workers cannot see, and `$(drop)` one that they can. Their files are named `far:NAME`
    and `drop:NAME`.
    """

    name: str
    submit: str = ""
    script: str = ""
    # Every file that is new or changed, apart from an empty `out` or `err`: its text, a pattern, or a mark from above.
    files: dict = field(default_factory=dict)
    end: str = "exit 0"
    starts: int = 1
    given: dict = field(default_factory=dict)  # Text that starts with "#!" is a program, and "->" makes a link.
    act: Callable | None = None  # What the user does meanwhile. It yields each condition that it waits for.
    setup: str = ""  # A shell command that finishes the given files.
    command: str = "condor_submit job.sub"
    sandbox: dict = field(default_factory=dict)  # What is expected otherwise in a sandbox than in place.
    transfers: bool = False  # It gets a sandbox even from a shared home.
    needs_homes: bool = False
    contained: bool = False  # It also runs in a container image.
    ours: dict = field(default_factory=dict)  # An intended difference: what is expected otherwise on our pool.

    def expected(self, sandbox, ours=False):
        return replace(self, **(self.sandbox if sandbox else {}) | (self.ours if ours else {}))


@dataclass
class Outcome:
    end: str
    starts: int
    files: dict
    modes: dict
    counted: list  # Each job's NumJobStarts, and the subcode of its hold.
    remarks: str = field(compare=False)

    def faults(self, case):
        """Where it is not what the row says."""
        files = {name: text for name, text in self.files.items() if text or name not in ("out", "err")}
        wanted = {name: files[name] if fits(text, files.get(name)) else text for name, text in case.files.items()}
        pairs = ("end", self.end, case.end), ("starts", self.starts, case.starts), ("files", files, wanted)
        return [f"{what}: {found!r}, not {expected!r}" for what, found, expected in pairs if found != expected]

    def departures(self, plain):
        pairs = {what: (getattr(self, what), getattr(plain, what)) for what in ("end", "starts", "counted")}
        for name in sorted(self.files | plain.files):
            pairs[name] = self.files.get(name), plain.files.get(name)
            pairs[f"the mode of {name}"] = self.modes.get(name), plain.modes.get(name)
        return [f"{what}: {one!r}, and on plain {other!r}" for what, (one, other) in pairs.items() if one != other]


def fits(pattern, text):
    return isinstance(pattern, re.Pattern) and text is not None and pattern.search(text)


def end_of(ad):
    if ad["JobStatus"] == COMPLETED:
        return f"signal {ad['ExitSignal']}" if ad.get("ExitBySignal") else f"exit {ad.get('ExitCode')}"
    if ad["JobStatus"] == HELD:
        return f"held {ad['HoldReasonCode']}"
    return "removed" if ad["JobStatus"] == REMOVED else f"stuck in state {ad['JobStatus']}"


class Run:
    """One row on one pool, in a folder of the home. `lines` go at the top of its submit file."""

    def __init__(self, site, case, way, lines=""):
        self.site, self.case, self.way, self.lines = site, case, way, lines
        name = re.sub(r"\W+", "-", f"{way} {case.name}")
        self.folder, self.control = site.pool.home / name, site.shared / name
        self.places = {"": self.folder, "far:": site.folder / f"far-{name}", "drop:": self.control / "drop"}
        self.cluster, self.said, self.ads = None, "", []
        self.steps, self.awaited = iter(case.act(self) if case.act else ()), lambda: True

    def prepare(self):
        for folder in (self.control, *self.places.values()):
            folder.mkdir()
            self.site.pool.hand_over(folder)
        (self.control / "starts").touch()
        for path in (self.control, self.control / "starts", self.places["drop:"]):
            path.chmod(0o777)
        libexec = getattr(self.site, "release", "/usr")
        script = PREAMBLE.format(control=self.control, chirp=f"{libexec}/libexec/condor/condor_chirp")
        submit = f"{HEADER}{self.lines}\n{self.case.submit}\n" + ("" if "queue " in self.case.submit else "queue\n")
        submit = self.expanded(submit)
        for name, text in ({"job.sh": f"{script}{self.case.script}\n", "job.sub": submit} | self.case.given).items():
            self.write(name, text)
        if self.case.setup:
            self.do(self.expanded(self.case.setup))
        self.before = self.listing()

    def expanded(self, text):
        return text.replace("$(far)", str(self.places["far:"])).replace("$(drop)", str(self.places["drop:"]))

    def path(self, name):
        place, colon, rest = name.rpartition(":")
        return self.places[place + colon] / rest

    def write(self, name, text):
        (path := self.path(name)).parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("->"):
            path.symlink_to(text[2:])
            return
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)
        for one in (path, *path.parents):
            if one.stat().st_uid == account().pw_uid:
                break
            self.site.pool.hand_over(one)

    def read(self, name):
        return self.path(name).read_text() if self.path(name).exists() else ""

    def listing(self):
        return {
            prefix + str(path.relative_to(folder)): (
                path.read_text(errors="replace").replace(str(self.folder), "FOLDER"),
                oct(path.stat().st_mode & 0o7777),
            )
            for prefix, folder in self.places.items()
            for path in folder.rglob("*")
            if path.is_file()
        }

    def shell(self, command):
        """As the user, in the job's folder, with the cluster's id in $JOB."""
        script = f'umask 022; cd "$0"; JOB={self.cluster}; {command}'
        return self.site.attempt("timeout", 30, "sh", "-c", script, self.folder)

    def do(self, command):
        result = self.shell(command)
        self.said += result.stderr if result.returncode else ""
        return result.stdout

    def submit(self):
        found = re.search(r"submitted to cluster (\d+)", self.do(self.case.command))
        self.cluster = found and int(found[1])

    def paused(self, start=1):
        return (self.control / f"paused{start}").exists

    def go(self, start=1):
        (self.control / f"go{start}").touch()

    def has_state(self, state):
        return lambda: [ad["JobStatus"] for ad in self.ads] == [state]

    def advance(self, queue):
        """Takes the user's next step if it is due, and says whether all is over."""
        self.ads = [ad for ad in queue if ad["ClusterId"] == self.cluster]
        if self.cluster and self.awaited:
            if self.awaited():
                self.awaited = next(self.steps, None)
            return False
        final = (COMPLETED,) if "periodic_release" in self.case.submit else (COMPLETED, HELD)
        return all(ad["JobStatus"] in final for ad in self.ads)

    def outcome(self, ads):
        ads = sorted((ad for ad in ads if ad["ClusterId"] == self.cluster), key=lambda ad: ad["ProcId"])
        new = {name: file for name, file in self.listing().items() if file != self.before.get(name)}
        new = {name: file for name, file in new.items() if not name.startswith("job.dag.")}
        vague = {name: text for name, text in self.case.files.items() if text in (SOMETHING, ANYTHING)}
        texts = {name: text for name, (text, _) in new.items()}
        texts |= {name: mark for name, mark in vague.items() if name in new and (texts[name] or mark is ANYTHING)}
        return Outcome(
            end=", ".join(map(end_of, ads)) if self.cluster else "refused",
            starts=(self.control / "starts").read_text().count("\n"),
            files=texts,
            modes={name: mode for name, (_, mode) in new.items()},
            counted=[(ad.get("NumJobStarts"), ad["JobStatus"] == HELD and ad.get("HoldReasonSubCode")) for ad in ads],
            remarks=self.said + " ".join(ad.get("HoldReason", "") for ad in ads),
        )


def ads_of(site, tool):
    result = site.attempt(tool, "-json", "-attributes", f"{ATTRIBUTES},HoldReason")
    assert result.returncode == 0, result.stderr
    ads = json.loads(result.stdout.strip() or "[]")
    return [{name: value for name, value in ad.items() if value is not None} for ad in ads]


def run_all(site, runs, timeout):
    """Returns the outcomes by case and way. A job that is not over in time shows as stuck."""
    deadline, going = time.monotonic() + timeout, []
    # The longest go first, and the user attends to them while the rest are submitted.
    waiting = sorted(runs, key=lambda run: (not run.case.act and run.case.starts < 2, not run.case.ours))
    while (waiting or going) and time.monotonic() < deadline:
        batch, waiting = waiting[:16], waiting[16:]
        for run in batch:
            run.prepare()
            run.submit()
        queue = ads_of(site, "condor_q")
        going = [run for run in going + batch if not run.advance(queue)]
        time.sleep(0 if waiting else 0.4)
    ads = {(ad["ClusterId"], ad["ProcId"]): ad for tool in ("condor_q", "condor_history") for ad in ads_of(site, tool)}
    assert not waiting, f"{len(waiting)} rows were not even submitted in {timeout} s"
    return {(run.case.name, run.way): run.outcome(ads.values()) for run in runs}
