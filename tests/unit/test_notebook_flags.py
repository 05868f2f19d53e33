"""What `condor-mesos notebook` makes of its flags, before it asks HTCondor anything."""

import os
import signal

import pytest
from click.testing import CliRunner

from condor_mesos.cli import notebook as command


@pytest.mark.parametrize(
    ("words", "memory", "idle"),
    [
        (["--memory", "8", "GB", "--idle", "90m"], 8192, 5400),
        (["--idle=2", "hours", "--memory=1.5", "GiB"], 1536, 7200),
        (["--memory", "8 gb", "--idle", "1h 30m"], 8192, 5400),
        (["--memory", "2000", "--name", "gb"], 2000, None),
    ],
)
def test_sizes_and_times_are_taken_as_people_type_them(words, memory, idle):
    given = command.notebook.make_context("notebook", words).params
    assert (given["memory"], given["idle"]) == (memory, idle)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--memory 8", "that is 8 MiB"),
        ("--memory 8,000", "such as 2000 (MiB)"),
        (f"--memory {'9' * 400}", "such as 8 GB"),
        ("--idle 90", "with its unit"),
        ("--idle 0s", "between 1s and 365d"),
        ("--cores 0", "not in the range"),
        ('--name a"||true', "lower-case letters"),
        ("--env /no/such/env", "/no/such/env is no folder"),
        ("--stop --cores 2", "--stop does not go with --cores"),
        ("", "Run this on the schedd node"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_input_gets_its_fix(line, advice, monkeypatch, tmp_path):
    monkeypatch.setattr(os, "geteuid", lambda: 65534)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    variables = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    result = CliRunner().invoke(command.notebook, line.split(), env=variables)
    assert result.exit_code and advice in f"{result.stderr}{result.exception}"
    assert not list(tmp_path.iterdir())
