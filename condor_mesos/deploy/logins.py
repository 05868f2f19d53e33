"""What a login allows, and what the nodes take from it."""

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path

import requests.certs

from condor_mesos.cloud.heat.stack import list_stacks
from condor_mesos.cloud.login import Session
from condor_mesos.cloud.project import Project
from condor_mesos.deploy.parameters import Values
from condor_mesos.errors import CloudError, DeployError

FROM_LOGIN = ("cloud_auth_url", "cloud_region", "cloud_ca_certificate", "volume_zone")
WAY_ON = "Terraform needs only an application credential: run `condor-mesos init --terraform` in a new folder."
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
LONGEST_CA = 16_000  # It rides in user data.


def heat_refusal(session: Session) -> str:
    """Why this login cannot create a stack, if it cannot."""
    if not session.has_heat:
        return "The cloud has no Heat."
    if list_stacks(session, "condor-mesos") is None:
        return "The cloud does not let this login use Heat."
    if refusal := Project(session).trust_refusal():
        login = "The login is an application credential that" if session.by_credential else "The login"
        return f"{login} cannot make the trust that Heat needs. {refusal.rstrip('.')}."
    return ""


def implied(session: Session, values: Values) -> Values:
    """For those of a new cluster's parameters that are blank. A folder of the first release has only one of them."""
    blank = [name for name in FROM_LOGIN if values.get(name) == ""]
    found = {"cloud_auth_url": session.auth_url, "cloud_region": session.region}
    if "cloud_ca_certificate" in blank and session.ca_file:
        found["cloud_ca_certificate"] = private_authorities(session.ca_file)
    if "volume_zone" in blank and (zone := values["availability_zone"]) and zone in Project(session).volume_zones():
        found["volume_zone"] = zone
    return {name: found[name] for name in blank if found.get(name)}


def private_authorities(file: Path) -> str:
    """A login may name a whole system's list, whose public authorities the nodes have already."""

    def certificates(path: Path) -> dict[str, str]:
        return {"".join(one.split()): one for one in CERTIFICATE.findall(path.read_text(errors="replace"))}

    public = certificates(Path(requests.certs.where()))  # type: ignore[attr-defined]
    text = "\n".join(one for key, one in certificates(file).items() if key not in public) if file.is_file() else ""
    if len(text) > LONGEST_CA:
        raise DeployError(
            f"{file} has too many certificates for the nodes. Put the cloud's own in cloud_ca_certificate."
        )
    return text


def lapses(session: Session, credential: str) -> Iterator[str]:
    """Warnings about the credential that the masters have or will get."""
    if session.by_sign_on:
        yield (
            "The login is a single sign-on. If its roles come from a group, the masters' credential works only while "
            "you keep signing on. Ask the cloud how long its authorization_ttl is."
        )
    if not credential and session.by_credential:
        credential = session.credential[0]
        yield (
            "The masters will get this login's own application credential, which the project's members can then read. "
            "To give them another, set application_credential_id and application_credential_secret."
        )
    with contextlib.suppress(CloudError):  # It is another member's.
        if credential and (lapse := Project(session).credential_lapse(credential)):
            yield (
                f"The masters' application credential lapses on {time.strftime('%F', time.gmtime(lapse))}. "
                "Before then, run `condor-mesos credential rotate`."
            )
