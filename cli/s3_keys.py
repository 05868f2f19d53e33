"""`s3-keys`, with which a user stores their keys for the pool's object storage."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from condor_mesos.executor.s3 import keys
from condor_mesos.executor.s3.errors import RefusedError, TransferError, UnreachableError
from condor_mesos.executor.s3.store import Store

SUBMIT_CONFIG = ".condor/s3-keys.conf"  # The head node's configuration includes it.
NAMES_THE_KEYS = f'S3KeysFile = "$ENV(HOME)/{keys.FILE_NAME}"\nSUBMIT_ATTRS = $(SUBMIT_ATTRS) S3KeysFile\n'
MOST_BYTES = 64 * 1024
TIMEOUT = 20


@click.command(
    # Click would repeat an unexpected argument, which is most likely a key.
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    epilog="Example: condor-mesos s3-keys < credentials.txt",
)
@click.option("--check", is_flag=True, help="Try the stored keys at the store, and change nothing.")
@click.option("--remove", is_flag=True, help="Delete the stored keys.")
@click.pass_context
def s3_keys(context: click.Context, check: bool, remove: bool) -> None:
    """Store your keys for the pool's object storage, so that your jobs can name s3://BUCKET/KEY.

    Run it where you submit. It asks for the keys, or reads them from its standard input: two lines, a credentials
    file, or what OpenStack's client prints.
    """
    if context.args:
        raise click.UsageError("It takes only --check or --remove. Other users can see a command line, so give no key.")
    if check and remove:
        raise click.UsageError("Give --check or --remove, and not both.")
    file, config = Path.home() / keys.FILE_NAME, Path.home() / SUBMIT_CONFIG
    try:
        if remove:
            config.unlink(missing_ok=True)
            file.unlink(missing_ok=True)
            click.echo("No keys are stored now. They work at the store until you revoke them there.")
        elif check:
            store = pools_store()
            if not (file.exists() and config.exists()):
                raise click.ClickException("You have stored no keys. Run `condor-mesos s3-keys`.")
            click.echo(try_keys(keys.parse(file.read_bytes()), store))
        else:
            store, given = pools_store(), ask()
            outcome = try_keys(given, store, needs_answer=False)
            write(file, given.text())
            write(config, NAMES_THE_KEYS)
            click.echo(f"{outcome} They are stored in {file}.")
    except TransferError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(
            f"Cannot use {error.filename or file}: {error.strerror}. Check that your home is yours, and has room."
        ) from None


def pools_store() -> dict[str, str]:
    """Users cannot read a cluster's settings, so this comes from HTCondor's configuration."""
    try:
        answer = subprocess.run(["condor_config_val", "CONDOR_MESOS_STORE"], capture_output=True, text=True)
    except OSError:
        raise click.ClickException(
            "HTCondor's tools are not here. Run this on the schedd node, or through `condor-mesos local exec`."
        ) from None
    try:
        return dict(json.loads(answer.stdout))
    except ValueError:
        raise click.ClickException("This pool has no object storage. Ask the operator to set object_storage.") from None


def ask() -> keys.Keys:
    if sys.stdin.isatty():
        answers = (click.prompt(question, hide_input=True, err=True) for question in ("Access key", "Secret key"))
        return keys.parse("\n".join(answers).encode(errors="surrogateescape"))
    if len(content := sys.stdin.buffer.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise click.ClickException(f"That is more than {MOST_BYTES // 1024} KiB. {keys.GIVE}")
    return keys.parse(content)


def try_keys(pair: keys.Keys, store: dict[str, str], needs_answer: bool = True) -> str:
    url = store["url"]
    try:
        Store(pair, **store).ask("GET", "", {}, timeout=TIMEOUT)
    except RefusedError as error:
        if error.code != "AccessDenied":
            raise
        return f"The keys may not list the buckets at {url}, so only a job can show whether they work."
    except UnreachableError as error:
        outcome = f"The keys could not be tried, since {url} does not answer ({error})."
        if needs_answer:
            raise click.ClickException(f"{outcome} Try again later, or tell the operator.") from None
        return outcome
    return f"The store at {url} accepts the keys."


def write(file: Path, text: str) -> None:
    """In one step, since jobs may be reading it, and for its owner alone."""
    file.parent.mkdir(0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=file.parent, prefix=".", delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(file)
