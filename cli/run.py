"""`run`."""

from pathlib import Path

import click

from condor_mesos.cli import options


@click.command(epilog="Example: condor-mesos run --config settings.yaml --max-workers 100")
@options.config_file
@options.setting_flags
def run(config: Path | None, flags: dict[str, str]) -> None:
    """Run the framework: stand by until elected, then start and retire workers as the queue needs.

    A flag overrides the setting's CONDOR_MESOS_* variable, which overrides the file. The file is read again when
    it changes, and on SIGHUP. Stopping the framework leaves every worker and job running.
    """
    from condor_mesos import logs
    from condor_mesos.scheduler.leadership.daemon import Daemon
    from condor_mesos.scheduler.leadership.reload import LiveSettings
    from condor_mesos.web import api

    settings = LiveSettings(config, flags)
    logs.configure(settings.current.log_level, settings.current.log_format)
    daemon = Daemon(settings)
    api.serve(daemon)
    daemon.run()
