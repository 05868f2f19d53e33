"""Runs COBalD with a TARDIS site whose resources are our worker containers. It runs in TARDIS's own environment."""

import asyncio
import contextlib
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from cobald.daemon.core.main import cli_run
from tardis.interfaces.siteadapter import ResourceStatus, SiteAdapter
from tardis.utilities.attributedict import AttributeDict

from condor_mesos.executor.docker import Container
from condor_mesos.executor.spec import Spec
from condor_mesos.executor.workdir import Workdir


class LocalAdapter(SiteAdapter):
    def __init__(self, machine_type: str, site_name: str) -> None:
        self._machine_type, self._site_name = machine_type, site_name
        self._specs = json.loads(Path(os.environ["WORKER_SPECS"]).read_text())
        self._workers: dict[str, tuple[Workdir, Container]] = {}

    async def deploy_resource(self, resource_attributes: AttributeDict) -> AttributeDict:
        spec = Spec.decode(self._specs.pop())
        label = (
            f'TardisDroneUuid = "{resource_attributes.drone_uuid}"\nSTARTD_ATTRS = $(STARTD_ATTRS), TardisDroneUuid\n'
        )
        workdir = Workdir(spec := spec._replace(config=spec.config + label))
        workdir.create()
        self._workers[spec.name] = workdir, (container := Container(spec, workdir))
        await asyncio.to_thread(container.start)
        return AttributeDict(remote_resource_uuid=spec.name, resource_status=ResourceStatus.Running)

    async def resource_status(self, resource_attributes: AttributeDict) -> AttributeDict:
        exists = resource_attributes.remote_resource_uuid in self._workers
        return AttributeDict(resource_status=ResourceStatus.Running if exists else ResourceStatus.Deleted)

    async def stop_resource(self, resource_attributes: AttributeDict) -> None:
        workdir, container = self._workers.pop(resource_attributes.remote_resource_uuid)
        workdir.release()
        await asyncio.to_thread(container.wait)
        await asyncio.to_thread(container.remove)
        shutil.rmtree(workdir.path)

    terminate_resource = stop_resource

    @contextlib.contextmanager
    def handle_exceptions(self) -> Iterator[None]:
        yield


if __name__ == "__main__":
    sys.modules["tardis.adapters.sites.local"] = sys.modules[__name__]
    cli_run()
