"""Telling an agent that fails every job from jobs that would fail anywhere."""

import pytest

from condor_mesos.condor.black_holes import STREAK, Evidence, Outcome


def failed(host, jobs=STREAK, program="ann fit", seconds=1):
    return [Outcome(host, program, True, seconds)] * jobs


def fine(host, jobs=2, program="ann fit", seconds=1):
    return [Outcome(host, program, False, seconds)] * jobs


def convicted(*readings, running=()):
    evidence, guilty = Evidence(), []
    for outcomes in readings:
        evidence.add(outcomes)
        guilty += evidence.convict(lambda: list(running))
    return sorted(guilty)


def test_an_agent_that_fails_what_runs_elsewhere_is_named_once():
    assert convicted(failed("a") + fine("b"), fine("b")) == ["a"]


def test_the_witnesses_may_come_later():
    assert convicted(failed("a"), failed("a"), fine("b", 1), fine("c", 1)) == ["a"]


def test_two_broken_agents_do_not_cover_for_each_other():
    assert convicted(failed("a", 20) + failed("b", 20) + fine("c") + fine("d")) == ["a", "b"]


def test_long_jobs_speak_for_their_program_and_their_agent():
    assert convicted(failed("a"), running=fine("b", seconds=60)) == ["a"]
    assert convicted(failed("a"), running=fine("b", seconds=2)) == []
    assert convicted(failed("a"), running=fine("b", seconds=60) + fine("a", 1, "bob sim", seconds=60)) == []


INNOCENT = {
    "short jobs that succeed": [fine("a", 100) + fine("b")],
    "too few failures": [failed("a", STREAK - 1) + fine("b")],
    "a success in between": [failed("a", STREAK - 1) + fine("a", 1) + failed("a", STREAK - 1) + fine("b")],
    "slow failures": [failed("a", seconds=600) + fine("b")],
    "one witness": [failed("a") + fine("b", 1)],
    "a script that fails everywhere": [failed("a") + failed("b") + fine("c", 50, "bob sim")],
    "a script that often fails": [failed("a") + failed("b", 3) + fine("b", 3)],
    "a script that worked until it was edited": [fine("b", 100), failed("a"), failed("b", 3)],
}


@pytest.mark.parametrize("case", INNOCENT)
def test_no_agent_is_blamed_for(case):
    assert convicted(*INNOCENT[case]) == []


def test_the_queue_is_not_read_without_a_suspect():
    evidence = Evidence()
    evidence.add(failed("a", STREAK - 1))
    assert not evidence.convict(lambda: pytest.fail("the running jobs were asked for"))


def test_the_end_of_a_sweep_that_fails_says_nothing_of_the_agent_that_took_it():
    def job(number, host, fails, seconds):
        return Outcome(host, "ann fit", fails, seconds, (1, number))

    failures = [job(0, "a", False, 50), *(job(number, "a", True, 1) for number in range(3, 12))]
    assert convicted(failures, running=[job(1, "b", False, 60), job(2, "c", False, 60)]) == []
    assert convicted(failures, running=[job(12, "b", False, 60), job(13, "c", False, 60)]) == ["a"]


def test_a_corrected_submit_says_nothing_of_the_agent_that_took_the_faulty_one_until_it_fails_there_too():
    def jobs(cluster, host, fails, many):
        return [Outcome(host, "ann fit", fails, 1, (cluster, number)) for number in range(many)]

    readings = jobs(1, "a", True, 7), jobs(2, "b", False, 3)
    assert convicted(*readings) == []
    assert convicted(*readings, jobs(2, "a", True, 1)) == ["a"]
