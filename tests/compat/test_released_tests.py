"""The release's own unit tests, unchanged, on today's code."""

import pytest

from tests.compat import exceptions, release

SUITE = ("-m", "pytest", "-q", "tests/unit")


def test_every_exception_has_a_reason():
    assert [entry for entry, reason in (exceptions.TESTS | exceptions.DIFFERENCES).items() if not reason.strip()] == []


def test_every_test_that_is_left_out_exists(today):
    listing = release.python(today, *SUITE, "--collect-only", capture_output=True)
    assert listing.returncode == 0, listing.stdout + listing.stderr
    found = listing.stdout.splitlines()
    unknown = [entry for entry in exceptions.TESTS if not any(exceptions.names(entry, one) for one in found)]
    assert not unknown, "exceptions.toml names tests that the release does not have"


@pytest.mark.timeout(900)
def test_the_released_unit_tests_pass(today, tmp_path, capfd):
    options = ("-n", "2", "--dist", "worksteal", "-p", exceptions.__name__, f"--basetemp={tmp_path}", "--tb=short")
    with capfd.disabled():
        print(f"\nThe unit tests of {release.COMMIT}, on today's code:", flush=True)
        result = release.python(today, *SUITE, *options)
    if result.returncode:
        pytest.fail("Released tests fail, as shown above. exceptions.toml says which may be left out.", pytrace=False)
