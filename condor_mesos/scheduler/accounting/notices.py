"""What the operator is to be told: problems that last and their end, and each stage of the budget."""

from collections.abc import Iterable, Iterator

from condor_mesos.notify import Message
from condor_mesos.planner.problems import Problem, ProblemCode
from condor_mesos.report import budget, models
from condor_mesos.report.sentences import about, sentence
from condor_mesos.scheduler.journal import Journal
from condor_mesos.scheduler.store.state import StoredState
from condor_mesos.settings import Settings

OVER = "over "  # Before a problem's code, in the key of the message about its end.
STAGES = {f"budget {percent}": percent for percent in (*budget.WARNINGS, 100)}


class Notices:
    """`state.told` has the keys of the messages that have been delivered and still hold, so none is sent twice."""

    def __init__(self, state: StoredState, journal: Journal) -> None:
        self._state, self._journal = state, journal
        self._since: dict[str, float] = {}  # When each problem came, or went after the operator had been told of it.
        self.due: tuple[Message, ...] = ()

    def follow(
        self, problems: Iterable[Problem], figures: models.Budget | None, settings: Settings, now: float
    ) -> None:
        """A message keeps its first wording while it waits to be delivered."""
        waiting = {message.key: message for message in self.due}
        found = [*self._of_problems(problems, settings, now), *self._of_budget(figures, settings)]
        for message in found:
            if message.key in STAGES and message.key not in waiting:
                self._journal.note("budget", "", message.body, now)
        self.due = tuple(waiting.get(message.key, message) for message in found)
        for message in () if settings.notify else self.due:
            if message.key in STAGES:  # The journal is the only place to tell.
                self.delivered(message.key)

    def delivered(self, key: str) -> None:
        told = self._state.told
        self._state.told = told - {key.removeprefix(OVER)} if key.startswith(OVER) else told | {key}
        self.due = tuple(message for message in self.due if message.key != key)

    def _of_problems(self, problems: Iterable[Problem], settings: Settings, now: float) -> Iterator[Message]:
        present: dict[str, list[str]] = {}
        for code, text in problems if settings.notify else ():
            if code not in (ProblemCode.BUDGET, ProblemCode.NOTIFY):  # The second could only arrive once it is over.
                present.setdefault(str(code), []).append(sentence(text))
        told, name = self._state.told - STAGES.keys(), settings.cluster_name
        keys = [*(present.keys() - told), *(OVER + code for code in told - present.keys())]
        self._since = {key: self._since.get(key, now) for key in sorted(keys)}
        for key in (key for key, since in self._since.items() if now - since >= settings.notify_after):
            if key in present:
                lasted = f"This has lasted for {about(settings.notify_after)}. `condor-mesos status` shows the pool."
                yield Message(key, f"{name} has a problem: {key}", "\n\n".join([*present[key][:10], lasted]))
            else:
                subject = f"{name}: the problem {key.removeprefix(OVER)} is over"
                yield Message(key, subject, "Nothing more needs to be done about it.")

    def _of_budget(self, figures: models.Budget | None, settings: Settings) -> Iterator[Message]:
        """Only the highest stage that has been reached. One that a larger budget has undone is told again."""
        if not figures:
            return
        reached = [key for key, percent in STAGES.items() if 100 * figures["share"] >= percent]
        undone = {key for key, percent in STAGES.items() if 100 * figures["share"] < percent - 2}
        self._state.told = (self._state.told - undone).union(reached[:-1])
        for key in set(reached[-1:]) - self._state.told:
            if figures["exhausted"]:
                state, more = "is used up", " No VM is ordered, and those that are up go once their running jobs end."
            else:
                whole = "what the standing servers leave" if figures["reserved"] else "it"
                state, more = f"is {STAGES[key]}% spent", f" That is, {STAGES[key]}% of {whole} is gone."
            yield Message(key, f"{settings.cluster_name}: the budget {state}", figures["summary"] + more)
