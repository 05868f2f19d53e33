"""The kinds of value that settings hold, each with its parsing and its checks."""

import math
import re
import subprocess
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, SecretStr

from condor_mesos.errors import UncheckedError
from condor_mesos.settings import knobs
from condor_mesos.settings.units import format_duration, parse_amount, parse_day, parse_duration, parse_size
from condor_mesos.settings.window import parse_window

SMALLEST_SIZE = 128  # MiB
EAGERNESS = range(11)  # The positions of that dial.

# A worker's own attributes and policy, which a setting may not replace.
RESERVED_ATTRIBUTES = re.compile(
    r"(total|totalslot|detected|assigned|available)?(cpus|memory|disk|gpus)|name|machine|mytype|myaddress|state"
    r"|activity|start|requirements|rank|partitionable(slot)?|preempt|suspend|continue|kill|want_.*|is_owner"
    r"|maxjobretirementtime|machinemaxvacatetime|withinresourcelimits|startd_attrs|condormesos.*"
    r"|true|false|undefined|error|is|isnt|my|target|parent",
    re.IGNORECASE,
)

# HTCondor reads its knobs from variables too. Retiring safely, and seeing a worker start, rest on these.
RESERVED_VARIABLES = re.compile(
    r"_condor_(log|local_dir|startd_address_file|maxjobretirementtime|shutdown_graceful_timeout)", re.IGNORECASE
)


class Unquoted(str):
    """Text that stood without quotes in YAML, so it may stand for a number or a truth value."""


def shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def then(parse: Callable[[object], object], finish: Callable[[float], float]) -> BeforeValidator:
    def run(value: object) -> object:
        number = parse(value)
        return finish(number) if isinstance(number, float) and math.isfinite(number) else number

    return BeforeValidator(run)


def tidy(value: object) -> object:
    """Without the spaces around a text or a list's items, and without blank items."""
    if isinstance(value, list):
        return [item for item in map(tidy, value) if item not in (None, "")]
    return value.strip() if isinstance(value, str) else value


def without_blanks(value: object) -> object:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def with_valid_port(address: str) -> str:
    if int(address.rpartition(":")[2]) > 65535:
        raise ValueError("a port is at most 65535")
    return address


def split_commas(value: object) -> object:
    return [part for part in re.split(r"[,\s]+", value) if part] if isinstance(value, str) else value


def attribute_name(name: str) -> str:
    if RESERVED_ATTRIBUTES.fullmatch(name):
        raise ValueError("HTCondor or the worker sets this attribute itself; choose another name")
    return name


def variable_name(name: str) -> str:
    if RESERVED_VARIABLES.fullmatch(name):
        raise ValueError("the worker needs its own value of this HTCondor knob; leave it out")
    return name


def attribute_value(value: object) -> object:
    if isinstance(value, Unquoted):
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", value):
            return float(value) if "." in value else int(value)
        return str(value)
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError("give text, a number, true or false")
    return value


def lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def whole_gigabytes(size: int) -> int:
    if size < 1024:
        raise ValueError("a volume has at least 1 GB, and a bare number is MiB; write a size such as 40 GB")
    return math.ceil(size / 1024) * 1024


def weekly(text: str) -> str:
    parse_window(text)
    return text


def job_rule(text: str) -> str:
    if text.lower() in ("all", "gpu"):
        return text.lower()
    if not re.fullmatch(r"[^\0$]{1,2000}", text) or re.fullmatch(r"[\w\s]+", text):
        raise ValueError('write all, gpu, or a ClassAd expression with no $, such as TARGET.Owner == "ada"')
    return " ".join(text.splitlines())


def condor_configuration(text: str) -> str:
    text = "\n".join(text.removeprefix("\ufeff").splitlines())
    try:
        fault = text and knobs.fault(text)
    except (subprocess.TimeoutExpired, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else f"it did not finish in {error.timeout:g} s"
        raise UncheckedError(
            f"The check of the extra HTCondor configuration could not run: {cause}. Is this machine overloaded?"
        ) from None
    if fault:
        raise ValueError(fault)
    return text


NAME = r"[A-Za-z_][A-Za-z0-9_]*"
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Eagerness = Annotated[int, Field(ge=EAGERNESS[0], le=EAGERNESS[-1])]
Cores = Annotated[int, Field(ge=1, le=4096)]
Size = Annotated[int, Field(ge=SMALLEST_SIZE, le=2**40), then(parse_size, math.floor)]
ExactSize = Annotated[float, Field(ge=32, le=2**40), BeforeValidator(parse_size)]
Duration = Annotated[
    float, Field(gt=0, le=365 * 86400), BeforeValidator(parse_duration), PlainSerializer(format_duration)
]
Port = Annotated[int, Field(ge=1, le=65535)]
Text = Annotated[str, shaped(r"[^\0]*", "remove the NUL character")]
Word = Annotated[str, shaped(r"[A-Za-z0-9][\w.-]{0,99}", "use ASCII letters, digits, '.', '_' and '-' only")]
AbsolutePath = Annotated[str, shaped(r"/[^\0\n]*", "give an absolute path")]
Address = Annotated[
    str,
    shaped(r"[A-Za-z0-9][\w.-]*:[1-9]\d{0,4}", "write host:port, such as 10.0.0.5:5050"),
    AfterValidator(with_valid_port),
]
Addresses = Annotated[tuple[Address, ...], Field(min_length=1), BeforeValidator(split_commas)]
Url = Annotated[str, shaped(r"https?://[\w.-]+(:\d{1,5})?/?", "write a URL such as http://10.0.0.5:8080")]
Urls = Annotated[tuple[Url, ...], BeforeValidator(split_commas)]
Image = Annotated[str, shaped(r"[A-Za-z0-9][\w.:/@-]*", "write an image name such as registry.example.org/worker:1.2")]
Package = Annotated[str, shaped(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]", "write a package's name, such as libgsl-dev")]
Packages = Annotated[tuple[Package, ...], Field(max_length=500), BeforeValidator(split_commas), BeforeValidator(tidy)]
Volume = Annotated[
    str, shaped(r"/[^:\0\n]*:/[^:\0\n]+(:[a-zA-Z,]+)?", "write /host/path:/container/path, with :ro if read-only")
]
Volumes = Annotated[tuple[Volume, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
SharedFolder = Annotated[
    str,
    shaped(r'(/[^:,$"\0\n]+:)?/[^:,$"\0\n]+', "write /path, or /path/on/agents:/path, with no comma, quote or '$'"),
    BeforeValidator(lambda value: value.rstrip("/") if isinstance(value, str) else value),
]
SharedFolders = Annotated[
    tuple[SharedFolder, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Limit = Annotated[int, Field(ge=1, le=1_000_000)]
Knobs = Annotated[
    str, shaped(r"[^\0]{0,32768}", "give at most 32,768 characters"), AfterValidator(condor_configuration)
]
Identifier = Annotated[str, shaped(NAME, "use letters, digits and '_', and do not start with a digit")]
Attributes = Annotated[
    dict[Annotated[Identifier, AfterValidator(attribute_name)], Annotated[Any, BeforeValidator(attribute_value)]],
    BeforeValidator(without_blanks),
]
Environment = Annotated[
    dict[Annotated[Identifier, AfterValidator(variable_name)], Text], BeforeValidator(without_blanks)
]
Budget = Annotated[
    str,
    shaped(r"[1-9]\d{0,5}|([1-9]\d?|100)%", "write a number of workers or a share, such as 2 or 10%"),
    BeforeValidator(lambda value: "".join(str(value).split())),
]
Pause = Annotated[float, Field(ge=0, le=365 * 86400), BeforeValidator(parse_duration), PlainSerializer(format_duration)]
VolumeSize = Annotated[int, Field(le=2**30), then(parse_size, math.ceil), AfterValidator(whole_gigabytes)]
Price = Annotated[float, Field(ge=0, le=1e9)]
Amount = Annotated[float, Field(ge=0, le=1e12), BeforeValidator(parse_amount)]
Amounts = Annotated[dict[Word, Amount], Field(max_length=1000), BeforeValidator(without_blanks)]
Day = Annotated[date, Field(ge=date(2000, 1, 1), le=date(2999, 1, 1)), BeforeValidator(parse_day)]
CloudName = Annotated[str, shaped(r"[^\0\n]{1,255}", "give a name or an id of at most 255 characters")]
Zones = Annotated[tuple[CloudName, ...], BeforeValidator(split_commas)]
Tag = Annotated[str, shaped(r"[^\0\n,/]{1,60}", "a tag has at most 60 characters, and no ',' or '/'")]
Tags = Annotated[tuple[Tag, ...], Field(max_length=40), BeforeValidator(split_commas)]
Script = Annotated[str, shaped(r"[^\0]{0,16384}", "a script has at most 16,384 characters; have it fetch the rest")]
VnicType = Annotated[
    Literal["normal", "direct", "direct-physical", "macvtap", "baremetal", "virtio-forwarder", "vdpa"],
    BeforeValidator(lower),
]
JobRule = Annotated[str, AfterValidator(job_rule)]
Weekly = Annotated[str, AfterValidator(weekly)]
Secret = SecretStr | None
Runtime = Annotated[Literal["docker", "process"], BeforeValidator(lower)]
PullPolicy = Annotated[Literal["missing", "always", "never"], BeforeValidator(lower)]
GpuDriver = Annotated[Literal["nvidia", "none"], BeforeValidator(lower)]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lower)]
LogFormat = Annotated[Literal["text", "json"], BeforeValidator(lower)]
