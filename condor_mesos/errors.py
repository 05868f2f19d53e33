"""The errors that reach a user. Each message names the cause and the fix."""

from typing import Self


class Advice(str):
    """A message whose cause and remedy can be had apart. It stays so as the text of an error."""

    cause: str
    remedy: str

    def __new__(cls, cause: str, remedy: str) -> Self:
        advice = super().__new__(cls, f"{cause}. {remedy}.")
        advice.cause, advice.remedy = cause, remedy
        return advice

    def __str__(self) -> str:
        return self

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.cause, self.remedy


class CondorMesosError(Exception):
    """The command line prints these without a traceback."""


class SettingsError(CondorMesosError):
    """A setting is unknown, malformed or at odds with another."""


class UncheckedError(SettingsError):
    """The settings could not be checked, for a reason that may pass."""


class InstallError(CondorMesosError):
    """Software for the local pool could not be put in the cache."""


class LocalPoolError(CondorMesosError):
    """The local pool could not be started, found or stopped."""


class UnavailableError(CondorMesosError):
    """A service did not answer, or refused us. Trying again later may work."""


class StateError(CondorMesosError):
    """The state in ZooKeeper cannot be used by this release."""


class DeposedError(CondorMesosError):
    """This process no longer holds the leader's lock."""


class UnknownNameError(CondorMesosError):
    """No agent or worker has the name that an operator gave."""


class SetupError(CondorMesosError):
    """A step of a node's set-up failed."""


class DownloadError(InstallError, SetupError):
    """A download failed for a reason that may pass."""


class CloudError(CondorMesosError):
    """OpenStack could not be reached, or refused a request."""


class DeployError(CondorMesosError):
    """A stack cannot be made, changed or removed as asked."""


class TraceError(CondorMesosError):
    """A trace of jobs cannot be read or replayed."""


class QuestionError(CondorMesosError):
    """A question to the ledger is malformed."""


class ExpiredLinkError(CondorMesosError):
    """A personal link is damaged or has ended."""


class NotebookError(CondorMesosError):
    """A notebook cannot be started or stopped as asked."""
