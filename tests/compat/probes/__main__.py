"""`python -m tests.compat.probes write|read SAMPLES ANSWERS` takes that step of every probe, on the folder's code."""

import importlib
import json
import sys
import traceback
from pathlib import Path

import condor_mesos
from tests.compat import compare, probes


def answer(name, step, folder):
    """One probe's error must not hide what the others find."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return {"value": compare.plain(getattr(importlib.import_module(f"{probes.__name__}.{name}"), step)(folder))}
    except Exception:
        return {"error": traceback.format_exc()}


def main(step, samples, answers):
    if Path(condor_mesos.__file__).parents[1] != Path.cwd():
        sys.exit(f"The probes must run on the code in {Path.cwd()}, and they found {condor_mesos.__file__}.")
    Path(answers).write_text(json.dumps({name: answer(name, step, Path(samples, name)) for name in probes.NAMES}))


if __name__ == "__main__":
    main(*sys.argv[1:])
