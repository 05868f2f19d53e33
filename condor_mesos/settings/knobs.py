"""Checks a user's extra HTCondor configuration with HTCondor's own parser.

The bindings read their configuration when they are imported, and exit if it is wrong. So they run as a child.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

OURS = re.compile(
    r"(sec|allow|deny)_.*|(trust|uid|filesystem)_domain|(trust|soft)_uid_domain|condor_ids|daemon_list|collector_host"
    r"|network_(interface|hostname)|shared_port_port|use_shared_port|(schedd|startd|master)_name|user_job_wrapper"
    r"|(local|release)_dir|log|spool|lock|execute|local_config_.*|num_(cpus|slots.*)|memory|disk|slot_type_\d+.*|start"
    r"|preempt|kill|(startd|master)_attrs|maxjobretirementtime|shutdown_graceful_timeout|startd_address_file"
    r"|negotiator_consider_preemption|job_default_lease_duration",
    re.IGNORECASE,
)
NUMBERS = re.compile(r".*_(interval|timeout|delay|limit|worklife|halflife)|max_jobs_.*", re.IGNORECASE)
EXPRESSIONS = re.compile(
    r"(.*_)?(rank|constraint|requirements)|system_periodic_.*|submit_requirement_.*", re.IGNORECASE
)
TIMEOUT = 30


@functools.lru_cache(16)
def fault(text: str) -> str:
    """What is wrong with it, if anything."""
    if re.search(r"^\s*include\b[^=]*:", text, re.IGNORECASE | re.MULTILINE):
        return "the nodes do not have the file that it includes; paste that file's lines instead"
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "the text")).write_text(text + "\n", "utf-8")
        command = [sys.executable, "-P", __file__, str(file)]
        environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("_CONDOR_")}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
    if result.returncode:
        said = " ".join(result.stderr.replace(f"{folder}/", "").split())
        return f"HTCondor cannot read it ({said}); write one KNOB = VALUE on each line"
    return "; ".join(result.stdout.splitlines())


def faults(file: Path) -> Iterator[str]:
    os.environ["CONDOR_CONFIG"] = os.devnull
    import classad2
    import htcondor2

    def values() -> dict[str, object]:
        return {name.upper(): htcondor2.param.get(name) for name in htcondor2.param}

    before, os.environ["CONDOR_CONFIG"] = values(), str(file)
    htcondor2.reload_config()
    after = values()
    written = dict(re.findall(r"^\s*([\w.]+)\s*@?=[ \t]*(.*)", file.read_text("utf-8").upper(), re.MULTILINE))
    for name in sorted({*written, *(name for name in after if after[name] != before.get(name))}):
        knob, value = name.rpartition(".")[2], after.get(name)
        if isinstance(value, int) and not re.search(r"\$|\\$", text := written.get(name, "$")):
            value = text or None  # The bindings read 5m as 5, where a daemon exits.
        if OURS.fullmatch(knob):
            yield f"the pool needs its own value of {name}, so leave that out"
        elif value is None and before.get(name) is not None and written.get(name):
            yield f"{name} takes a value such as {before[name]}"
        elif isinstance(value, str) and not knob.endswith("_NAMES"):
            try:
                parsed = classad2.ExprTree(value) if NUMBERS.fullmatch(knob) or EXPRESSIONS.fullmatch(knob) else None
                if parsed is not None and NUMBERS.fullmatch(knob) and not 0 <= float(str(parsed.eval())) < 2**31:
                    raise ValueError(value)
            except (classad2.ClassAdException, ValueError):
                yield f"{name} takes {'a number, with no unit' if NUMBERS.fullmatch(knob) else 'a ClassAd expression'}"


if __name__ == "__main__":
    print(*faults(Path(sys.argv[1])), sep="\n", end="")
