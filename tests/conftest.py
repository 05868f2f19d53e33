import inspect
import signal

import pytest

# A shell starts a background job with Ctrl-C ignored. The commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def story(request, subtests):
    """Runs steps that build on each other. Each gets the fixtures that it names, and is reported by itself."""

    def run(*steps):
        for step in steps:
            with subtests.test(step.__name__):
                step(*map(request.getfixturevalue, inspect.signature(step).parameters))

    return run
