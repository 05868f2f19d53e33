"""The secrets among a cluster's parameters: keeping those that a file leaves out, and leaving them out of an export."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

from condor_mesos.deploy.parameters import Values
from condor_mesos.errors import DeployError
from condor_mesos.settings.file import SECRETS

Place = tuple[str, ...]  # A parameter's name, and then the keys that lead into its map.
CREDENTIAL = ("application_credential_id", "application_credential_secret")
WHOLLY_SECRET = ("marathon_password", "tls_certificate", "notify", CREDENTIAL[1])


def is_secret(place: Place) -> bool:
    """`settings` and `shared_mounts` are hidden as a whole, but only some of their keys are secrets."""
    match place:
        case ("settings", key):
            return key in SECRETS
        case ("shared_mounts", _, key):
            return key == "secret"
    return len(place) == 1 and place[0] in WHOLLY_SECRET


def secrets_in(values: Values, above: Place = ()) -> Iterator[tuple[Place, Any]]:
    for key, value in values.items():
        if value and is_secret(place := (*above, key)):
            yield place, value
        elif isinstance(value, dict):
            yield from secrets_in(value, (*above, key))


def without_secrets(values: Values, above: Place = ()) -> Values:
    return {
        key: without_secrets(value, (*above, key)) if isinstance(value, dict) else value
        for key, value in values.items()
        if not is_secret((*above, key))
    }


def require_known(reset: Collection[str], before: Values) -> None:
    known = [".".join(place) for place, _ in secrets_in(before) if place != CREDENTIAL[1:]]
    if unknown := [name for name in reset if name not in known]:
        advice = (
            f"Choose one of: {', '.join(known)}." if known else "You have given it no secret, so leave --reset out."
        )
        raise DeployError(
            f"The cluster has no secret named {unknown[0]} to reset. {advice} "
            "Any other value goes back to its default when you take it out of the file."
        )


def keep(given: Values, before: Values, reset: Collection[str]) -> tuple[Values, list[str]]:
    """The given values with the secrets of `before` that they lack, and the names of those secrets."""
    values, names = copy.deepcopy(given), []
    for place, secret in secrets_in(before):
        holder = holder_of(place, values, before)
        if holder is not None and not holder.get(place[-1]) and (name := ".".join(place)) not in reset:
            holder[place[-1]] = secret
            names.append(name)
    return values, names


def holder_of(place: Place, values: Values, before: Values) -> Values | None:
    """The map in which the secret belongs. There is none once its mount or its credential is no longer wanted."""
    match place:
        case ("settings", _):
            settings: Values = values.setdefault("settings", {})
            return settings
        case ("shared_mounts", folder, _):
            mount = values.get("shared_mounts", {}).get(folder)
            return mount if isinstance(mount, dict) and mount.get("type") == "ceph" else None
        case ("application_credential_secret",) if values.get(CREDENTIAL[0]) != before[CREDENTIAL[0]]:
            return None
    return values
