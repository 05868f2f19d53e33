"""What the servers have cost. The leader keeps each server's row until the ledger has its end."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from condor_mesos.cloud.provider import StandingServer
from condor_mesos.planner.snapshot import Server, Snapshot, Spending, is_for_images
from condor_mesos.scheduler.accounting.rows import IMAGES, STANDING, Books, Carried, Delivery, Receipt, Rental, Terms
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.settings import DEFAULT_POOL, Settings

STORE_STEP, DELIVERY_STEP = 30, 5  # Seconds.


def in_the_cloud(standing: Sequence[StandingServer], snapshot: Snapshot, settings: Settings) -> Iterator[Rental]:
    """An order costs nothing unless Nova makes its server. A standing server's name may have been another's."""
    for name, cores, made_at, is_agent, launched_at in standing:
        group = DEFAULT_POOL if is_agent else STANDING
        yield Rental(f"{name}.{made_at:.0f}", group, cores, cores * settings.standing_cost, launched_at or made_at)
    for vm in snapshot.cloud.vms if snapshot.cloud else ():
        if vm.server is Server.PRESENT:
            images = is_for_images(vm.pool)
            pool = settings.pools.get(vm.pool.rsplit(".", 2)[0] if images else vm.pool)
            cost = pool.cost if pool and pool.cost is not None else vm.uses.cores
            period = settings.billing_period or 0
            yield Rental(vm.name, IMAGES if images else vm.pool, vm.uses.cores, cost, vm.ordered_at, True, period)


def in_mesos(snapshot: Snapshot, settings: Settings, now: float) -> Iterator[Rental]:
    """With no cloud to ask, the agents are all the servers that are known, from when they are first seen."""
    for agent in {one.hostname: one for one in sorted(snapshot.agents, key=lambda one: one.active)}.values():
        name, cores = re.sub(r"[^\w.-]", "-", f"{agent.hostname}.{agent.id}", flags=re.ASCII), agent.total.cpus
        yield Rental(name, agent.pool, cores, cores * settings.standing_cost, now)


class Bookkeeper:
    def __init__(self, state: StoredState) -> None:
        self._state, self._pace = state, 0.0
        self._counted_at = state.books.counted_at if state.books else 0
        self._earlier = state.usage  # What earlier leaders have totalled.

    def follow(self, servers: Iterable[Rental], settings: Settings, now: float, only_agents: bool = False) -> None:
        """These are all that exist now. One that has gone is paid until it was last known to be there.

        A VM whose pool has been taken out of the settings keeps its price.
        """
        state, seen_at = self._state, self._counted_at
        if not (books := state.books):
            carried = Carried(self._earlier, now) if self._earlier else None
            books = Books(now, settings.budget_start, carried=carried, opened_at=now if carried else 0)
        running, rentals = {one.name: one for one in state.rentals.values() if one.ended is None}, dict(state.rentals)
        for server in servers:
            known = running.pop(server.name, None)
            unshelved = known and not only_agents and server.started > max(seen_at, known.started)
            unpriced = server.elastic and server.pool not in settings.pools
            if known and not unshelved and (known.cost == server.cost or unpriced):
                continue
            if known:  # Its price has changed, or it has been without a host since it was last seen.
                rentals[known.id] = replace(known, ended=seen_at)
                server = replace(
                    server, started=max(server.started, rentals[known.id].paid_until(now), known.started + 1)
                )
            elif server.pool != STANDING:
                server = replace(server, started=max(server.started, books.opened_at))
            rentals[server.id] = server
        rentals |= {one.id: replace(one, ended=seen_at) for one in running.values()}
        if not settings.ledger_address:
            books, rentals = settled_here(books, rentals, settings, now)
        if rentals != state.rentals or now - books.counted_at >= STORE_STEP:
            books = replace(books, counted_at=now, opened_at=now if only_agents else books.opened_at)
        state.books, state.rentals, self._counted_at = books, rentals, now

    def spending(self, settings: Settings, now: float) -> Spending:
        books, rentals = self._state.books, self._state.rentals.values()
        if not books or settings.budget is None:
            return Spending(known=settings.budget is None, users_over=books.users_over if books else frozenset())
        return Spending(
            books.settled + sum([one.cost_between(books.since, now) for one in rentals]),
            sum([one.cost for one in rentals if one.ended is None and not one.elastic]),
            sum([one.cost for one in rentals if one.ended is None and one.elastic]),
            books.since == settings.budget_start and (books.heard or not settings.ledger_address),
            self._pace,
            books.users_over,
        )

    def delivery(self, settings: Settings) -> Delivery:
        """It changes at most every few seconds while the servers stay the same."""
        terms = Terms(settings.budget_start, settings.user_budget, settings.user_budgets, settings.notify_after)
        carried = self._state.books.carried if self._state.books else None
        return Delivery(
            tuple(self._state.rentals.values()), self._counted_at // DELIVERY_STEP * DELIVERY_STEP, terms, carried
        )

    def acknowledge(self, delivery: Delivery, receipt: Receipt) -> None:
        state, self._pace = self._state, receipt.pace
        if books := state.books:
            done = {one for one in delivery.rentals if one.ended is not None}
            state.rentals = {key: one for key, one in state.rentals.items() if one not in done}
            state.books = replace(
                books,
                since=delivery.terms.since,
                settled=receipt.settled,
                heard=True,
                users_over=receipt.users_over,
                carried=None if delivery.carried else books.carried,
            )

    def flush(self) -> None:
        if self._state.books:
            self._state.books = replace(self._state.books, counted_at=self._counted_at)


def settled_here(
    books: Books, rentals: dict[str, Rental], settings: Settings, now: float
) -> tuple[Books, dict[str, Rental]]:
    """With no ledger, only the total is kept of servers that have gone, and a new `budget_from` starts it afresh."""
    since = settings.budget_start
    gone = sum(one.cost_between(since, now) for one in rentals.values() if one.ended is not None)
    books = replace(books, since=since, settled=gone + (books.settled if books.since == since else 0))
    return books, {key: one for key, one in rentals.items() if one.ended is None}
