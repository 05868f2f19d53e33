"""Starting a notebook or finding the one that runs, waiting until it answers, and stopping it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests

from condor_mesos.errors import CondorMesosError, NotebookError, UnavailableError
from condor_mesos.mesos.subscription import Json
from condor_mesos.notebook import environment, queue
from condor_mesos.notebook.files import Address, Files, Request
from condor_mesos.planner.reasons import Learning, NoMatch

POLL_SECONDS, WHY_SECONDS, PROBE_SECONDS = 1, 4, 10
START_SECONDS = 300  # From the job's start until JupyterLab answers.


@dataclass(frozen=True)
class Running:
    job: str
    request: Request
    address: Address
    is_new: bool


class Notebook:
    def __init__(self, name: str, why: Callable[[str], Json], say: Callable[[str], None]) -> None:
        self._name, self._why, self._say, self._files = name, why, say, Files(name)
        self._said = ""

    def open(self, flags: Mapping[str, Any]) -> Running:
        """If it fails or is interrupted, it removes a job that it has submitted, and leaves any other alone."""
        if not queue.find(self._name) and not queue.shares_homes():
            raise NotebookError(
                "A notebook needs your home on the worker, and this pool does not share the homes. "
                "Ask the operator to set shared_homes, or use `condor_submit -i` for a shell."
            )
        is_new = False
        try:
            with self._files.locked():
                if not (request := self._queued(flags)):
                    request = Request(**flags)
                    check_shared(request.folder)
                    environment.provide(request.env, self._say)
                    self._files.write(request)
                    is_new = True
                    queue.submit(self._name, self._files.folder, request.cores, request.memory, request.gpus)
            job, address = self._wait()
        except BaseException:
            if is_new:
                self._withdraw()
            raise
        return Running(job, request, address, is_new)

    def _withdraw(self) -> None:
        try:
            if removed := self.stop():
                self._say(f"Removed job {removed}.")
        except UnavailableError:
            self._say("The schedd is away, so the notebook's job may still be queued. Remove it later with --stop.")

    def stop(self) -> str | None:
        """Returns the job that it has removed."""
        if not (job := queue.find(self._name)):
            return None
        queue.remove(self._name)
        return job.id

    def _queued(self, flags: Mapping[str, Any]) -> Request | None:
        """What the notebook that is already in the queue was asked for."""
        if not (job := queue.find(self._name)):
            return None
        if job.hold:
            self._say(f"Your last notebook, job {job.id}, was held, and a new one takes its place: {job.hold}")
            queue.remove(self._name)
            return None
        another = "End it with --stop, or start a second one with another --name"
        if not (request := self._files.request()):
            raise NotebookError(
                f"Job {job.id} is your notebook, but {self._files.folder} has lost its files. {another}."
            )
        if differing := [f"--{flag}" for flag, value in flags.items() if getattr(request, flag) != value]:
            raise NotebookError(
                f"You have a notebook already, job {job.id}, which differs in {' and '.join(differing)}. "
                f"{another}. To see how to open it, leave out the flags."
            )
        return request

    def _wait(self) -> tuple[str, Address]:
        waiting_at = asked_at = time.monotonic()
        while True:
            try:
                job = self._job()
            except UnavailableError as error:
                self._tell(str(error))
                waiting_at = time.monotonic()
            else:
                if not job.slot:
                    waiting_at = time.monotonic()
                    if waiting_at >= asked_at:
                        self._explain(job.id)
                        asked_at = time.monotonic() + WHY_SECONDS
                elif (address := self._files.address()) and address.slot == job.slot and answers(address):
                    return job.id, address
                elif time.monotonic() - waiting_at > START_SECONDS:
                    raise self._failure(f"Job {job.id} runs, but JupyterLab has not answered in {START_SECONDS} s")
                else:
                    self._tell(f"Job {job.id} runs, and JupyterLab is starting.")
            time.sleep(POLL_SECONDS)

    def _job(self) -> queue.Job:
        if not (job := queue.find(self._name)):
            raise self._failure("The notebook's job ended or was removed before JupyterLab answered")
        if job.hold:
            raise NotebookError(f"The notebook's job was held: {job.hold.rstrip('.')}. Mend that, and start it again.")
        return job

    def _explain(self, job: str) -> None:
        try:
            answer = self._why(job)["answers"][0]
        except CondorMesosError as error:
            self._tell(f"Job {job} waits, and the pool does not say why: {error}")
            return
        if answer["code"] == NoMatch.code:
            # The advice of `why` may be to edit a job that is about to go.
            advice = "Ask for less with --cores, --memory or --gpus, or ask the operator for a pool that fits."
            raise NotebookError(f"No worker can run this notebook. {answer['cause']} {advice}")
        if answer["state"] == "idle" and answer["code"] != "new":
            # While a worker starts to show its ad, the advice is to ask again, which this does by itself.
            self._tell(answer["cause"], "" if answer["code"] == Learning.code else answer["advice"])

    def _tell(self, news: str, advice: str = "") -> None:
        if news != self._said:
            self._say(f"{news} {advice}".strip())
        self._said = news

    def _failure(self, what: str) -> NotebookError:
        return NotebookError(f"{what}. This is the end of {self._files.log}:\n{self._files.end_of_log()}")


def check_shared(folder: Path) -> None:
    """A worker may have a folder of the same name, and what the user saved there would go with that worker."""
    if not any(folder.resolve().is_relative_to(shared.resolve()) for shared in (Path.home(), *queue.shared_folders())):
        raise NotebookError(f"Workers do not share {folder}. Give --folder one in your home, or in a shared mount.")


def answers(address: Address) -> bool:
    """An address of an earlier run does not, and its token opens nothing."""
    url, login = f"http://{address.host}:{address.port}/api/status", {"Authorization": f"token {address.token}"}
    with requests.Session() as session:
        session.trust_env = False
        try:
            # The server takes only the name that it has at the end of a tunnel.
            response = session.get(
                url, headers=login | {"Host": "localhost"}, timeout=PROBE_SECONDS, allow_redirects=False
            )
        except requests.RequestException:
            return False
    return response.status_code == HTTPStatus.OK
