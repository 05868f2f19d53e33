"""One Heat stack, as its owner sees it."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from heatclient.exc import HTTPForbidden

from condor_mesos.cloud.login import MissingError, Session, asking
from condor_mesos.errors import CloudError

Json = dict[str, Any]
SERVER = "OS::Nova::Server"
EVENT_PAGE = 200
MARKED = "marked by condor-mesos"


class Order(NamedTuple):
    """What `stack create` and `stack update` send."""

    template: Json
    files: dict[str, str]
    parameters: Json
    timeout_mins: int


class StackState(NamedTuple):
    status: str
    reason: str
    parameters: Mapping[str, str]  # Hidden ones are asterisks.


class Part(NamedTuple):
    name: str
    kind: str
    id: str
    status: str
    reason: str
    stack_id: str  # A nested one, for a group's members.


class Event(NamedTuple):
    id: str
    part: str
    status: str
    reason: str


def list_stacks(session: Session, name: str) -> list[Any] | None:
    """None if the cloud has no Heat, or keeps it from this login."""
    with asking("list the stacks"), contextlib.suppress(HTTPForbidden):
        return [*session.heat.stacks.list(filters={"name": name})] if session.has_heat else None
    return None


class Stack:
    def __init__(self, session: Session, name: str, stack_id: str) -> None:
        self.session, self.name, self.id = session, name, stack_id
        self._heat, self._path = session.heat, f"{name}/{stack_id}"  # Unlike the name, it outlasts a deletion.

    @classmethod
    def find(cls, session: Session, name: str) -> Self | None:
        found = [stack for stack in list_stacks(session, name) or () if stack.stack_name == name]
        return cls(session, name, found[0].id) if found else None

    @classmethod
    def named(cls, session: Session, name: str) -> Self:
        if stack := cls.find(session, name):
            return stack
        raise MissingError(f"The project has no stack named {name}. Give --stack; `openstack stack list` shows them.")

    @classmethod
    def create(cls, session: Session, name: str, order: Order) -> Self:
        with asking("create the stack"):
            answer = session.heat.stacks.create(stack_name=name, disable_rollback=True, **order._asdict())
        return cls(session, name, answer["stack"]["id"])

    @staticmethod
    def validate(session: Session, order: Order) -> None:
        """The parameters against their constraints."""
        with asking("use these parameters"):
            session.heat.stacks.validate(template=order.template, files=order.files, parameters=order.parameters)

    def update(self, order: Order) -> None:
        with asking("update the stack"):
            self._heat.stacks.update(self._path, disable_rollback=True, **order._asdict())

    def change(self, parameters: Json) -> None:
        """Everything else stays as it is."""
        with asking("update the stack"):
            self._heat.stacks.update(self._path, existing=True, disable_rollback=True, parameters=parameters)

    def delete(self) -> None:
        with asking("delete the stack"):
            self._heat.stacks.delete(self._path)

    def state(self) -> StackState:
        with asking("read the stack"):
            found = self._heat.stacks.get(self._path, resolve_outputs=False)
        return StackState(found.stack_status, found.stack_status_reason or "", found.parameters)

    def output(self, key: str) -> Any:
        with asking(f"read the stack's output {key}"):
            return self._heat.stacks.output_show(self._path, key)["output"]["output_value"]

    def metadata(self, part: str) -> Json:
        """Raises MissingError only if Heat's list of resources confirms that the part was never made, or is gone."""
        try:
            with asking(f"read the stack's {part}"):
                return dict(self._heat.resources.metadata(self._path, part) or {})
        except CloudError as error:
            if not any(one.name == part and one.id and not one.status.startswith("DELETE") for one in self.parts()):
                raise MissingError(str(error)) from None
            if isinstance(error, MissingError):
                raise CloudError(str(error)) from None
            raise

    def parts(self) -> list[Part]:
        with asking("list the stack's resources"):
            return [
                Part(
                    one.resource_name,
                    one.resource_type,
                    one.physical_resource_id,
                    one.resource_status,
                    one.resource_status_reason or "",
                    next(link["href"] for link in one.links if link["rel"] == "stack").partition("/stacks/")[2],
                )
                for one in self._heat.resources.list(self._path, nested_depth=2)
            ]

    def mark(self, part: Part, unhealthy: bool) -> None:
        """The next update replaces an unhealthy part."""
        with asking(f"mark {part.name}"):
            self._heat.resources.mark_unhealthy(part.stack_id, part.name, unhealthy, MARKED)

    def events(self, after: Event | None) -> list[Event]:
        return self._events(sort_dir="asc", limit=EVENT_PAGE, **({"marker": after.id} if after else {}))

    def last_event(self) -> Event | None:
        return next(iter(self._events(sort_dir="desc", limit=1)), None)

    def _events(self, **query: object) -> list[Event]:
        with asking("read the stack's events"):
            return [
                Event(one.id, one.resource_name, one.resource_status, one.resource_status_reason or "")
                for one in self._heat.events.list(self._path, **query)
            ]
