"""The parts that `why` makes its sentences of."""

import re
from dataclasses import dataclass, field

from condor_mesos.condor.messages import Offers
from condor_mesos.report import models
from condor_mesos.settings.units import count


@dataclass(frozen=True)
class Answer:
    job_ids: str
    jobs: int
    state: str
    code: str
    cause: str
    advice: str
    clause: str = ""
    offers: Offers = field(default_factory=dict)
    expected_seconds: int | None = None
    owner: str = ""
    accounting_user: str = ""

    def finished(self) -> models.Answer:
        return {
            "job_ids": self.job_ids,
            "jobs": self.jobs,
            "state": self.state,
            "code": self.code,
            "cause": sentence(self.cause),
            "advice": sentence(self.advice),
            "clause": self.clause,
            "offers": {pool: dict(values) for pool, values in self.offers.items()},
            "expected_seconds": self.expected_seconds,
            "owner": self.owner,
            "user": self.accounting_user or self.owner,
        }


def sentence(text: str) -> str:
    text = " ".join(text.split()).rstrip(".")
    return f"{text[:1].upper()}{text[1:]}."


def subject(ids: str, jobs: int, one: str, many: str) -> str:
    return f"Job {ids} {one}" if jobs == 1 else f"{count(jobs, 'job')} ({ids}) {many}"


def target(ids: str, jobs: int) -> str:
    """How a command names them: the job, their cluster, or a placeholder if they are of several."""
    clusters = set(re.findall(r"(\d+)\.\d", ids))
    return ids if jobs == 1 else clusters.pop() if len(clusters) == 1 else "JOB"


def about(seconds: float) -> str:
    return f"{max(5, round(seconds / 5) * 5)} s" if seconds < 100 else count(round(seconds / 60), "minute")
