"""The leader's decisions: events in, one pass, calls to the driver out. It has no thread, socket or clock."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import structlog

from condor_mesos import planner
from condor_mesos.condor.messages import Question, Reading, Silence
from condor_mesos.condor.tokens import Signer
from condor_mesos.errors import UnknownNameError
from condor_mesos.executor.policy import pack_reuse
from condor_mesos.mesos.drivers import SchedulerCalls, says_removed
from condor_mesos.mesos.subscription import Json
from condor_mesos.planner.actions import Plan
from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.planner.profile import profile_of, profiles_of
from condor_mesos.planner.resources import NOTHING
from condor_mesos.planner.snapshot import Agent, CondorView, Snapshot
from condor_mesos.planner.vms.pools import NEW_HOST, next_vms_of
from condor_mesos.planner.workers import claims, default_memory
from condor_mesos.planner.workers.retirement import COLLECTOR_LAG
from condor_mesos.report.problems import problems
from condor_mesos.report.records import Report
from condor_mesos.scheduler import events, levers
from condor_mesos.scheduler.accounting.accounts import Accounts
from condor_mesos.scheduler.journal import STORED, Journal
from condor_mesos.scheduler.meter import Meter
from condor_mesos.scheduler.store.state import StoredState, new_framework_id
from condor_mesos.scheduler.updates import Updates
from condor_mesos.scheduler.vms.records import VmRecords
from condor_mesos.scheduler.workers import retries, tasks
from condor_mesos.scheduler.workers.logs import WorkerLogs
from condor_mesos.scheduler.workers.offers import Offers
from condor_mesos.scheduler.workers.records import LIVING, WorkerRecords
from condor_mesos.settings import DEFAULT_POOL, Settings

TELL_INTERVAL = 5  # A worker is told again if its ad does not show the change by then.
REVIEW_INTERVAL = 0.5  # Passes can be many more.

log = structlog.get_logger()


class Storage(Protocol):
    def load(self) -> StoredState: ...
    def save(self, state: StoredState) -> bool: ...
    def fence(self) -> None: ...


class Core:
    def __init__(self, settings: Settings, store: Storage, signer: Signer) -> None:
        self.settings, self._store, self._signer = settings, store, signer
        self._configured = settings
        self.state = store.load()
        self.journal, self.meter = Journal(self.state.events), Meter(self.state)
        self._logs = WorkerLogs(self.state)
        self.records = WorkerRecords(self.state.workers, self.journal, self._logs)
        self.vms = VmRecords(self.state, self.journal)
        self.accounts = Accounts(self.state, self.journal)
        self.updates = Updates(self.state, self.journal)
        self._reviewed: Report | None = None
        self.agents: Sequence[Agent] | None = None
        self._reading = Reading(CondorView())
        self._bad_settings: list[Problem] = []
        self._problems: list[Problem] = []  # Those of the report that is being reviewed.
        self._errors = {"mesos": "", "agents": "Mesos has not listed them yet", "condor": ""}
        self._plan = Plan()
        self._disowned: frozenset[str] = frozenset()
        self._needed_at: dict[str, float] = {}
        self._contested_at = -math.inf
        self._told: dict[tuple[str, bool], float] = {}
        self._requests: list[events.Request] = []
        self._connect(None)

    def _connect(self, driver: SchedulerCalls | None) -> None:
        """Offers, suppression and unanswered calls all end with a subscription."""
        self.driver = driver
        self._offers, self._retries = Offers(), retries.Retries()
        self._unacknowledged: list[Json] = []

    def handle(self, event: events.Event, now: float) -> None:
        self.accounts.handle(event, now)
        match event:
            case events.Subscribed(driver):
                self._connect(driver)
                self._errors["mesos"] = ""
                log.info("Subscribed to Mesos", framework=self.state.framework_id)
            case events.Disconnected():
                self._connect(None)
            case events.Refused(message):
                self._connect(None)
                self._note("mesos", f"Mesos refuses the framework: {message}")
                if says_removed(message):
                    self.state.framework_id = new_framework_id()
            case events.Offered(offers) if self.driver:
                self._offers.add(offers)
            case events.Rescinded(offer_id):
                self._offers.rescind(offer_id)
            case events.Updated(status):
                self._update(status, now)
            case events.AgentsListed(agents):
                self.agents, self._errors["agents"] = agents, ""
            case events.AgentsUnknown(error):
                self._note("agents", error)
            case Reading():
                self._reading, self._errors["condor"] = event, ""
                self.state.ads |= event.learned
                self.records.observe(event.view.slots, now)
                levers.set_aside(event.black_holes, self.state, self.agents or ())
            case Silence(error):
                self._note("condor", error)
                self._reading = replace(self._reading, view=replace(self._reading.view, fresh_until=0))
            case events.Reloaded(settings, problem):
                self._configure(settings)
                self._bad_settings = [Problem(ProblemCode.SETTINGS, problem)] if problem else []
                self.records.backoffs.clear()
            case events.Request():
                self._requests.append(event)
            case events.LogsAsked(worker, answer):
                self._logs.ask(worker, answer, self.driver)
            case events.LogsSent(worker, packed):
                self._logs.deliver(worker, packed)
            case events.SetupReported(name, fault):
                self.vms.faults.hear(name, fault, now)
            case events.NodeReported(name, report):
                self.updates.hear(name, report, now)
            case events.Forgotten(name):
                self.vms.handle(event)
                self.records.bury(name, now)
            case events.VmsListed() | events.VmsUnknown() | events.Probed() | events.Built():
                before = self.vms.image_pools
                self.vms.handle(event)
                if self.vms.image_pools != before:
                    self._configure(self._configured)

    def _configure(self, settings: Settings) -> None:
        self._configured, added = settings, self.vms.image_pools
        self.settings = settings.model_copy(update={"pools": {**settings.pools, **added}}) if added else settings

    def _note(self, source: str, error: str) -> None:
        if error != self._errors[source]:
            log.warning(error)
        self._errors[source] = error

    def _update(self, status: Json, now: float) -> None:
        task_id, state = status["task_id"]["value"], status["state"]
        if worker := self.records.owner(task_id):
            self.records.update(worker, status, now)
            self._retries.heard(worker.name, state, now)
        else:
            self._retries.heard_stranger(task_id, state)
        if state not in LIVING:
            self._offers.note_freed()
        self._unacknowledged.append(status)

    def step(self, now: float) -> Report:
        """Decide from the present state, store the decision, and only then act on it."""
        view, requests, self._requests = self._reading.view, self._requests, []
        self.records.follow(self.agents or (), now)
        if now > view.fresh_until:
            self.records.missing_since.clear()
        elif self.agents is not None and not self._errors["agents"]:
            self.records.review(self.agents, now, self.settings.job_lease)
        answers = [self._answer(request, now) for request in requests]
        if claims.contested(view.shapes):
            self._contested_at = now
        self._plan = planner.plan(snapshot := self._snapshot(now), self.settings, now)
        self._needed_at = {name: at for name, at in self._needed_at.items() if now - at < COLLECTOR_LAG}
        self._needed_at |= dict.fromkeys(self._plan.needed, now)
        launches = self._record(self._plan, now)
        self.vms.record(self._plan, now)
        self.vms.watch(self.agents or ())
        kills, questions = self._retries.due(self.records.workers, now) if self.driver else ([], None)
        self._forget_old_ads()
        levers.expect_machines(self.state, self.agents or (), self.settings.elastic_pools)
        self.updates.follow(replace(snapshot, workers=tuple(self.records.workers.values())), self.settings, now)
        self._keep_accounts(zip(requests, answers, strict=True), now)
        disowned = self._reading.strangers.difference(self.records.workers)
        if not self._store.save(self.state) and (kills or requests or disowned - self._disowned):
            self._store.fence()
        self._disowned = disowned
        for request, answer in zip(requests, answers, strict=True):
            levers.reply(request, answer)
        if self.driver:
            self._offers.answer(self.driver, launches, self._plan.wanted)
            retries.send(self.driver, kills, questions)
            self._tell_of_claims(now)
            while self._unacknowledged:
                self.driver.acknowledgeStatusUpdate(self._unacknowledged.pop(0))
        report = self._report(now)
        if not self._reviewed:
            self._reviewed, self._problems = report, [*problems(report), *self._bad_settings]
            self.accounts.follow(report, self._problems, now)
        return report

    def _answer(self, request: events.Request, now: float) -> str | UnknownNameError:
        if request.lever == "update-nodes":
            return self.updates.start(self._snapshot(now), self.settings, now)
        return levers.pull(request, self.state, self.agents or ())

    def _report(self, now: float) -> Report:
        errors = {source: error for source, error in (self._errors | self.accounts.errors(now)).items() if error}
        snapshot, state = self._snapshot(now), self.state
        past = state.failures, self.journal.entries, state.boots, state.endings
        missing = sorted(state.machines - {one.hostname for one in snapshot.agents}) if snapshot.agents_known else ()
        present = self.settings, snapshot, self._plan, self._reading, errors, bool(self.driver), now
        return Report(
            *present, *past, missing, *self.accounts.volume, self.updates.decision, self.updates.untroubled_at
        )

    def _reuses_claims(self, now: float) -> bool:
        return now - self._contested_at > claims.CALM_SECONDS

    def _tell_of_claims(self, now: float) -> None:
        wanted = self._reuses_claims(now)
        self._told = {told: at for told, at in self._told.items() if now - at < TELL_INTERVAL}
        for name, slot in self._reading.view.slots.items():
            if slot.reuses_claims is (not wanted) and name in self.records.workers and (name, wanted) not in self._told:
                self._logs.tell(self.records.workers[name], pack_reuse(name, wanted), self.driver)
                self._told[name, wanted] = now

    def finish(self) -> None:
        """At a clean stop, store what is otherwise stored only now and then."""
        self.meter.flush()
        self.accounts.books.flush()
        self._store.save(self.state)

    def _keep_accounts(self, answers: Iterable[tuple[events.Request, object]], now: float) -> None:
        for request, answer in answers:
            if isinstance(answer, str):
                self.journal.note("lever", request.name, answer, now)
        if self._reviewed and now - self._reviewed.at >= REVIEW_INTERVAL:
            report, self._reviewed = self._reviewed, None
            self.meter.measure(report, now)
            self.journal.follow(self._problems, now)
        self.journal.close(now)
        self.state.events = self.journal.entries[-STORED:]

    def _snapshot(self, now: float) -> Snapshot:
        return Snapshot(
            agents=self.agents or (),
            offers=self._offers.by_agent(self.agents or ()),
            workers=tuple(self.records.workers.values()),
            condor=replace(self._reading.view, missing_since=dict(self.records.missing_since)),
            stalls=self._plan.stalls,
            backoffs=dict(self.records.backoffs),
            levers=self.updates.levers(),
            just_needed=frozenset(self._needed_at),
            cloud=self.vms.cloud(self.settings),
            agents_known=self.agents is not None and not self._errors["agents"],
            memory=self.state.memory,
            timers=self._plan.timers,
            spending=self.accounts.books.spending(self.settings, now),
        )

    def _record(self, plan: Plan, now: float) -> dict[str, list[Json]]:
        """Enter a plan in the workers' records. Returns the tasks to launch on each agent."""
        launches: defaultdict[str, list[Json]] = defaultdict(list)
        for name, reason in plan.retirements.items():
            self.records.retire(name, reason, now, self.settings.worker_start_timeout)
        for sweep in plan.sweeps:
            worker = self.records.sweep(sweep.worker.name, now)
            self._retries.expect(worker.name, now)
            launches[worker.agent_id].append(tasks.sweep(worker, sweep.reserved, self.settings))
        attributes = {one.key: one.attributes for one in self.question().profiles} if plan.launches else {}
        for launch in plan.launches:
            worker = self.records.add(launch, now)
            self._retries.expect(worker.name, now)
            details = attributes.get(worker.profile), self._reuses_claims(now)
            launches[worker.agent_id].append(tasks.launch(worker, self._offers, self.settings, self._signer, *details))
        return {agent: tasks.under_one_executor(batch, self.settings) for agent, batch in launches.items()}

    def _forget_old_ads(self) -> None:
        """An ad is kept while some pool's settings still make its kind of worker, even with no agent."""
        if self.state.ads and self.agents:
            pools = {DEFAULT_POOL, *self.settings.pools, *(agent.pool for agent in self.agents)}
            kinds = {profile_of(pool, NOTHING, self.settings).kind for pool in pools}
            self.state.ads = {key: ad for key, ad in self.state.ads.items() if key.partition("-")[0] in kinds}

    def question(self) -> Question:
        """What the HTCondor child is to judge the queue against."""
        agents = self.agents or ()
        profiles, hosts, cloud = profiles_of(agents, self.settings), defaultdict(set), self.vms.cloud(self.settings)
        for agent in agents:
            hosts[profiles[agent.id].key].add(agent.hostname)
        distinct = {profile.key: profile for profile in profiles.values()}
        for prospect in next_vms_of(cloud, self.state.memory.offered, self.settings).values() if cloud else ():
            distinct[prospect.profile.key] = prospect.profile
            hosts[prospect.profile.key].add(NEW_HOST)
        memory = {
            key: default_memory.advertised(profile, distinct.values(), self.settings.default_memory)
            for key, profile in distinct.items()
        }
        return Question(
            tuple(replace(one, attributes={**one.attributes, **memory[key]}) for key, one in sorted(distinct.items())),
            {key: frozenset(names) for key, names in hosts.items()},
            dict(self.state.ads),
            frozenset(self.records.workers),
            self._disowned,
            any(worker.gang for worker in self.records.workers.values()),
        )
