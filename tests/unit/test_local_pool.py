"""What a local pool does without its services."""

import socket

from condor_mesos.local import lifecycle, pool, processes
from condor_mesos.local.pool import HOST, Pool
from condor_mesos.settings import file as settings_file


def test_pools_that_start_together_choose_different_ports_and_none_that_is_in_use(tmp_path, monkeypatch):
    with socket.create_server((HOST, 0)) as taken:
        with socket.create_server((HOST, 0)) as one, socket.create_server((HOST, 0)) as other:
            free = [one.getsockname()[1], other.getsockname()[1]]
        monkeypatch.setattr(pool, "PORTS", [taken.getsockname()[1]] * 50 + [free[0]] * 50 + [free[1]])
        assert {Pool.create(tmp_path / name).port("zookeeper") for name in "ab"} == set(free)
    socket.create_server((HOST, free[0])).close()


def test_a_failed_start_shows_the_cause_above_a_stack_trace(tmp_path):
    failed = Pool.create(tmp_path)
    frames = "    @     0x7f8edc8a81c9  process::initialize()\n" * 12
    failed.write("log/mesos-master.log", f"Failed to bind on {HOST}:29247: Address already in use\n{frames}")
    assert "Address already in use" in str(processes.failure(failed, "mesos-master", "ended as it started"))


def test_a_new_setting_loses_no_comment_and_one_that_stops_all_jobs_draws_a_warning(tmp_path, capsys):
    (made := Pool.create(tmp_path)).write("settings.yaml", "# my note\n")
    values = lifecycle.choose_settings(made, {"cpu_x_wn": 64}, running=False)
    lifecycle.store_settings(made, values, settings_file.validate(values))
    assert (tmp_path / "settings.old.yaml").read_text() == "# my note\n"
    assert settings_file.read(made.settings_file)["cpu_x_wn"]
    assert "No job can start" in capsys.readouterr().err


def test_the_callers_xdg_folders_do_not_outlive_its_home(tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, "/elsewhere")
    environment = Pool.create(tmp_path).user_environment()
    assert {name for name, value in environment.items() if value == "/elsewhere"} == {"XDG_RUNTIME_DIR"}
