PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/ready

.PHONY: demo test programs test-cluster test-vm test-long quick lint compat bench soak docs lock

demo: $(READY)
	$(BIN)/condor-mesos demo

# The tests mostly wait for real services, so it takes five at a time to keep two cores busy.
test: programs
	$(BIN)/pytest -n 5 --dist worksteal -m "not long" tests/integration tests/unit

programs: $(READY)
	$(BIN)/python -m condor_mesos.local.install
	$(BIN)/python -m tests.browser

# Two clouds, each with one stack at a time. Only root can run it: for anyone else the tests are skipped.
test-cluster: $(READY)
	[ "$$(id -u)" != 0 ] || $(BIN)/python -m tests.cluster.image
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --durations=15 -m "not long" tests/cluster

# The local pools' long stories. Then more of the providers' faults, restrictive clouds, upgrades and other upkeep, on
# four clouds. Then a boot of Debian 13. The longest story starts first, so that it does not end last.
LONGEST = tests/long/test_system_updates.py
LONG = $(filter-out $(LONGEST),$(sort $(wildcard tests/long/test_*.py)))
test-long: programs
	$(BIN)/pytest -n 4 --maxschedchunk 1 -m long tests/integration
	$(BIN)/python -m tests.cluster.image
	$(BIN)/pytest -n 4 --maxschedchunk 1 --durations=15 -m long $(LONGEST) $(LONG) tests/cluster/test_group.py
	TEST_DEBIAN=trixie $(BIN)/python -m tests.cluster.image
	TEST_DEBIAN=trixie $(BIN)/pytest --durations=5 tests/cluster/test_first_boot.py

# One stack of emulated VMs, which keep two cores busy. It needs root, and is no part of CI.
test-vm: $(READY)
	$(BIN)/pytest --verbose --durations=0 tests/vm

quick: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal tests/unit

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

compat: $(READY)
	$(BIN)/pytest -q tests/compat

bench: $(READY) build/tardis/ready
	$(BIN)/python -m bench $(ONLY)

soak: $(READY)
	$(BIN)/python -m tests.soak $(MINUTES)

docs: $(READY)
	$(BIN)/python tools/references.py
	$(BIN)/python tools/terraform.py

# pymesos is for one test. Its dependency http-parser does not build, hence --no-deps.
$(READY): setup.cfg requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r requirements.lock pymesos==0.3.15 --editable .
	touch $@

# TARDIS needs other versions of our libraries, so it gets an environment of its own.
build/tardis/ready: bench/tardis.lock
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-deps -r $<
	touch $@

lock:
	rm -rf build/lock && $(PYTHON) -m venv build/lock
	build/lock/bin/pip install --quiet --editable '.[dev]'
	build/lock/bin/pip freeze --exclude-editable >requirements.lock
	build/lock/bin/python tools/lock_nodes.py
