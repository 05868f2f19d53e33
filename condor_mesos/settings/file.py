"""Reading settings from a YAML file, the environment and flags, and writing them for people."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_origin

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from condor_mesos.errors import SettingsError
from condor_mesos.settings import Settings
from condor_mesos.settings.types import SMALLEST_SIZE, Unquoted

PREFIX = "CONDOR_MESOS_"
NODE_SETTINGS = Path("/etc/condor-mesos/settings.yaml")
MAX_BYTES = 256 * 1024
MAX_DEPTH = 8
MAX_VALUES = 20_000
LOADER = yaml.CSafeLoader  # It takes tabs between words, and its errors never quote the text, which may be a secret.
SECRETS = set(filter(Settings.is_secret, Settings.model_fields))


def load(file: Path | None = None, flags: Mapping[str, str] | None = None, only: tuple[str, ...] = ("",)) -> Settings:
    """Flags override the environment, which overrides the file. Keys that begin with none of `only` are ignored."""
    environment = {key: os.environ.get(PREFIX + key.upper(), "") for key in Settings.model_fields}
    texts = {key: text for source in (environment, flags or {}) for key, text in source.items() if text.strip()}
    values = (read(file) if file else {}) | {key: from_text(key, text) for key, text in texts.items()}
    return validate({key: value for key, value in values.items() if key.startswith(only)}, file)


def validate(values: Mapping[str, Any], file: Path | None = None) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        # A list whose only entry is wrong is also reported as empty.
        errors = [fault for fault in error.errors() if fault["type"] != "too_short" or error.error_count() == 1]
        faults = [line for fault in errors or error.errors() for line in describe(fault).splitlines()]
        heading = f"The settings{f' in {file}' if file else ''} are not valid:"
        raise SettingsError("\n  ".join([heading, *faults[:20]])) from None


def describe(fault: ErrorDetails) -> str:
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] in ("dict_type", "model_type"):
        message = "it should be `name: value` pairs"
    if fault["loc"][:1] == ("eagerness",):
        message = "it should be a whole number from 0 to 10"
    if fault["type"] == "greater_than_equal" and fault.get("ctx", {}).get("ge") == SMALLEST_SIZE:
        message += " MiB. Give a unit, as in 16 GB"
    where = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if not where:
        return message
    text = str(fault["input"])
    # A secret's line can run into the value above it, and a URL can hold a login.
    private = fault["loc"][0] in (*SECRETS, "shared_mounts") or any(mark in text for mark in (*SECRETS, "@"))
    shown = not private and isinstance(fault["input"], str | int | float)
    return f"{where} is {text[:60]!r}: {message}" if shown else f"{where}: {message}"


def from_text(key: str, text: str) -> Any:
    """A flag's or variable's value: YAML for maps and lists, and the text itself for the rest."""
    field = Settings.model_fields.get(key)
    container = get_origin(field.annotation) if field else None
    if container is dict or (container is tuple and text.lstrip().startswith("[")):
        return parse(os.fsencode(text), key)
    return text


def read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        advice = "Use sudo." if isinstance(error, PermissionError) else "`condor-mesos config sample` prints one."
        raise SettingsError(f"Cannot read {file}: {error.strerror}. {advice}") from None
    values = parse(content, str(file))
    if values is not None and not isinstance(values, dict):
        raise SettingsError(f"{file} must hold one `name: value` on each line, with a plain space after the colon.")
    return values or {}


def parse(content: bytes | str, source: str) -> Any:
    """YAML with every value left as text, so that `010`, `1:30` and `no` mean what the setting says they do."""
    if len(content) > MAX_BYTES:
        raise SettingsError(f"{source} is larger than the limit of {MAX_BYTES // 1024} KiB. Is it a settings file?")
    try:
        depth = 0
        for event in yaml.parse(content, LOADER):
            if isinstance(event, yaml.ScalarEvent) and (event.tag or event.anchor) and not event.value:
                # A password such as `!x7` or `&x7` would otherwise read as no password.
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise SettingsError(f"{source}, line {line}: quote values that start with ! or &.")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise SettingsError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels; flatten it.")
        root = yaml.compose(content, LOADER)
        return None if root is None else plain(root, 0, itertools.count())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SettingsError(
            f"{source}, line {line}: {error.problem}. "
            "Write `name: value` once for each name, with a plain space after the colon; "
            "indent with spaces, not tabs; and quote values with special characters."
        ) from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"{source} is not UTF-8 text at byte {error.position}. Save it as UTF-8.") from None


def plain(node: yaml.Node, depth: int, counter: Iterator[int]) -> Any:
    extra = len(node.value) // 100  # A long value counts as several, since aliases can repeat it.
    if depth > MAX_DEPTH or next(itertools.islice(counter, extra, None)) > MAX_VALUES:
        problem = f"past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    if isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":null"):
            return None
        return node.value if node.style else Unquoted(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [plain(item, depth + 1, counter) for item in node.value]
    own: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value.strip() in own:
            problem = f"{key.value!r} is given twice" if isinstance(key, yaml.ScalarNode) else "a name must be text"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        own[key.value.strip()] = plain(value, depth + 1, counter)
    merged = own.pop("<<") if isinstance(own.get("<<"), dict) else {}
    return merged | own


def effective(settings: Settings) -> dict[str, Any]:
    """Every setting's value, with the secrets masked."""
    values = settings.model_dump(mode="json")
    values["pools"] = {name: pool.model_dump(mode="json", exclude_unset=True) for name, pool in settings.pools.items()}
    return values


def dump(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True)


def sample() -> str:
    """A file in which every setting is explained and commented out."""
    defaults = effective(Settings())
    blocks = [
        "## Settings for condor-mesos. Remove the '# ' before a setting to change it.\n"
        "## Sizes and durations take units (2 GB, 10m); bare numbers are MiB and seconds.\n"
    ]
    for name, field in Settings.model_fields.items():
        lines = dump({name: field.examples[0] if field.examples else defaults[name]}).splitlines()
        note = " For example:" if field.examples else ""
        blocks.append(f"## {field.description}{note}\n" + "".join(f"# {line}\n" for line in lines))
    return "\n".join(blocks)
