"""Logging in to a cloud, and its errors."""

import contextlib
import getpass
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keystoneauth1.exceptions
import openstack.config
import openstack.connection
import openstack.exceptions
from heatclient import exc as heat_errors
from heatclient.client import Client

from condor_mesos.cloud.provider import LoginError, RefusedError, UnansweredError
from condor_mesos.cloud.retries import RetryPolicy
from condor_mesos.errors import Advice, CloudError
from condor_mesos.node.document import Document

TIMEOUT = 120
HOW = "Source your OpenStack RC file, or give --os-cloud a name from your clouds.yaml."
REFUSALS = (400, 403, 409, 412, 413)  # The statuses with which Nova, Neutron and Cinder turn a request down.


class MissingError(CloudError):
    """The cloud has no such thing."""


class AmbiguousError(CloudError):
    """Several things have that name."""


class Session:
    def __init__(self, connection: Any) -> None:
        self.sdk = connection
        with asking("log in"):
            access = connection.session.auth.get_access(connection.session)
        if not access.project_id:
            raise LoginError("The login names no project. Set OS_PROJECT_NAME, or project_name in clouds.yaml.")
        self.project_id: str = access.project_id
        self.user_id: str = access.user_id
        self.by_credential = bool(access.application_credential_id)
        self.credential: tuple[str, str] = (
            access.application_credential_id or "",
            connection.config.get_auth_args().get("application_credential_secret", ""),
        )
        self.roles: list[str] = access.role_names
        self.by_sign_on: bool = access.is_federated
        self.has_heat = bool(access.service_catalog.get_endpoints(service_type="orchestration").get("orchestration"))
        self.auth_url: str = connection.session.auth.auth_url
        self.ca_file = Path(verify) if isinstance(verify := connection.session.verify, str) else None
        self.region: str = connection.config.get_region_name() or ""
        self.heat = Client(
            "1",
            session=connection.session,
            service_type="orchestration",
            region_name=self.region or None,
            endpoint_type=connection.config.get_interface("orchestration") or "public",
        )


def log_in(cloud: str | None = None) -> Session:
    """As the `openstack` command does: from clouds.yaml or the OS_* variables, asking for a missing password."""
    with asking("log in"):
        config = openstack.config.OpenStackConfig(pw_func=ask_password)
        if not cloud and not os.environ.get("OS_AUTH_URL"):
            raise LoginError(f"No cloud login was found. {HOW}")
        connection = openstack.connection.Connection(config=config.get_one(cloud or None, api_timeout=TIMEOUT))
        RetryPolicy().apply(connection.session.session)
        return Session(connection)


def as_master(document: Document, ca: Path | None, retries: RetryPolicy | None = None) -> Session:
    """With the stack's application credential, and nothing from the environment."""
    auth = {f"application_credential_{key}": value.get_secret_value() for key, value in document.credential.items()}
    options = {"region_name": document.code.get("region_name"), "cacert": ca and str(ca), "api_timeout": TIMEOUT}
    with asking("log in"):
        connection = openstack.connect(
            auth_type="v3applicationcredential",
            auth=auth | {"auth_url": document.code["auth_url"]},
            load_envvars=False,
            load_yaml_config=False,
            **options,
        )
        if retries:
            retries.apply(connection.session.session)
    try:
        return Session(connection)
    except (LoginError, MissingError):
        remedy = "`condor-mesos credential rotate` gives it a new one"
        raise LoginError(Advice("The cloud rejects the stack's application credential", remedy)) from None


def ask_password(prompt: str = "Password: ") -> str:
    if not sys.stdin.isatty():
        raise LoginError(f"The login has no password, and there is no terminal to ask on. {HOW}")
    return getpass.getpass(prompt)


@contextlib.contextmanager
def asking(purpose: str) -> Iterator[None]:
    """`purpose` completes "Cannot ..."."""
    try:
        yield
    except (keystoneauth1.exceptions.AuthPluginException, openstack.exceptions.ConfigException) as error:
        raise LoginError(f"Cannot {purpose}: {str(error).rstrip('.')}. {HOW}") from None
    except (keystoneauth1.exceptions.Unauthorized, heat_errors.HTTPUnauthorized):
        raise LoginError(Advice(f"Cannot {purpose}: the cloud rejects the login", "Check it, or renew it")) from None
    except openstack.exceptions.DuplicateResource:
        raise AmbiguousError(f"Cannot {purpose}: several have that name. Give an id.") from None
    except (heat_errors.HTTPBadRequest, heat_errors.HTTPOverLimit) as error:
        raise RefusedError(f"Cannot {purpose}: {text_of(error)}") from None
    except (
        heat_errors.HTTPNotFound,
        openstack.exceptions.NotFoundException,
        keystoneauth1.exceptions.NotFound,
    ) as error:
        raise MissingError(f"Cannot {purpose}: {text_of(error)}") from None
    except (
        keystoneauth1.exceptions.ClientException,
        openstack.exceptions.SDKException,
        heat_errors.BaseException,
    ) as error:
        kind = RefusedError if getattr(error, "status_code", None) in REFUSALS else CloudError
        raise kind(f"Cannot {purpose}: {text_of(error)}") from None


@contextlib.contextmanager
def sending(purpose: str, key: str) -> Iterator[None]:
    """For an update of a group, which has `key` once the update has landed."""
    began = time.monotonic()
    try:
        with asking(purpose):
            yield
    except (LoginError, RefusedError):
        raise
    except CloudError as error:
        raise UnansweredError(str(error), key, time.monotonic() - began) from None


def text_of(error: Exception) -> str:
    if isinstance(error, heat_errors.HTTPException):
        return str(error.error["error"].get("message") or "Heat gave no reason")
    return str(getattr(error, "details", None) or error)
