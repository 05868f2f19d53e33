"""Which software a node has, and where it comes from."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict

from condor_mesos.settings.types import Packages, shaped

Line = Annotated[
    str, shaped(r"(https?|file):[^\s\[\]]+( [\w./-]+)+", "write the `deb` line's URL, suite and component")
]
KeyUrl = Annotated[str, shaped(r"(https?|file)://\S+", "write a URL")]
Fingerprint = Annotated[str, shaped(r"([0-9A-Fa-f] *){40}|", "write the key's 40 hexadecimal digits")]
Version = Annotated[str, shaped(r"[\w.+~:*-]+", "write a version such as 2.0.2-1, or a pattern such as 2.0.*")]
Mirror = Annotated[str, shaped(r"(https?://[\w.-]+(:\d+)?(/[\w./~-]*)?)?", "write a URL, with no login in it")]
Proxy = Annotated[str, shaped(r"(https?://[\w.-]+(:\d+)?/?)?", "write a URL such as http://HOST:3128, with no login")]
Index = Annotated[str, shaped(r"((https?|file)://\S+)?", "write a URL such as https://pypi.example.org/simple")]
Name = Literal["clusterd", "htcondor", "hashicorp", "cvmfs", "nvidia", "cuda"]


class Source(BaseModel):
    """An apt repository."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    repository: Line | None = None
    key_url: KeyUrl | None = None
    fingerprint: Fingerprint | None = None  # Blank where the publisher states none: HTTPS then vouches for the key.
    version: Version | None = None


class Software(BaseModel):
    model_config = ConfigDict(frozen=True)

    mesos_source: Literal["clusterd", "apache"] = "apache"
    condor_source: Literal["htcondor", "debian"] = "debian"
    consul_source: Literal["hashicorp", "legacy"] = "legacy"
    package_sources: dict[Name, Source] = {}
    package_url: str = ""  # These two are for bootstrap.py.
    pip_index_url: Index = ""
    mirror: Mirror = ""
    proxy: Proxy = ""
    packages: Packages = ()
    worker_image: str = ""  # Blank in a stack that keeps HTCondor's own image, whose nodes then get no tools for jobs.
    boot_timeout: float = 1800

    def source(self, name: Name, system: str, codename: str) -> Source:
        """The pinned one, under what the user gave. `system` is ubuntu or debian."""
        given = self.package_sources.get(name, Source()).model_dump(exclude_none=True)
        trust = {"fingerprint": ""} if "key_url" in given else {}  # The pinned fingerprint is the pinned key's.
        return pinned(system, codename)[name].model_copy(update=trust | given)


def pinned(system: str, codename: str) -> dict[Name, Source]:
    """A source has no `repository` where its vendor is not known to publish one for this system."""
    clusterd = f"https://rpm.aventer.biz/Ubuntu/{codename} {codename} main" if system == "ubuntu" else None
    htcondor = "https://htcss-downloads.chtc.wisc.edu/repo"
    # Debian 13 refuses the older key, whose self-signature uses SHA-1, and its repository has no 580 driver.
    release, key, fingerprint, driver = (
        ("debian13", "8793F200", "02182E60104FCDC26EAE1B8597A5D4CB8793F200", "595.*")
        if codename == "trixie"
        else ("debian12", "3bf863cc", "EB693B3035CD5710E231E123A4B469963BF863CC", "580.*")
    )
    cuda = f"https://developer.download.nvidia.com/compute/cuda/repos/{release}/x86_64"
    return {
        "clusterd": Source(
            repository=clusterd,
            key_url="https://www.aventer.biz/assets/support_aventer.asc",
            fingerprint="BA227EBC312D2E43498A533963F8CEE149ACA59E",
            version="1.11.0-*",
        ),
        "htcondor": Source(
            repository=f"{htcondor}/{system}/25.0 {codename} main",
            key_url=f"{htcondor}/keys/HTCondor-25.0-Key",
            version="25.0.*",
        ),
        "hashicorp": Source(
            repository=f"https://apt.releases.hashicorp.com {codename} main",
            key_url="https://apt.releases.hashicorp.com/gpg",
            fingerprint="D55C0D1AC78A8D8126CB631CFC9CA96ACA026560",
            version="2.0.*",
        ),
        "cvmfs": Source(
            repository=f"http://cvmrepo.s3.cern.ch/cvmrepo/apt {codename}-prod main",
            key_url="https://cvmrepo.web.cern.ch/cvmrepo/apt/cernvm.gpg",
            fingerprint="FD80468D49B3B24C341741FC8CE0A76C497EA957",
            version="2.*",
        ),
        "nvidia": Source(
            repository="https://nvidia.github.io/libnvidia-container/stable/deb/$(ARCH) /",
            key_url="https://nvidia.github.io/libnvidia-container/gpgkey",
            fingerprint="C95B321B61E88C1809C4F759DDCAE044F796ECB0",
            version="1.20.*",
        ),
        "cuda": Source(repository=f"{cuda} /", key_url=f"{cuda}/{key}.pub", fingerprint=fingerprint, version=driver),
    }
