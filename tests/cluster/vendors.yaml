# The mock repositories of test_vendors.py: each package's versions, and what it depends on. VERSION is its own.
# The names and dependencies follow the vendors' packaging, less most of the libraries that a build adds.
# Each repository also has a release beyond the pinned series, and newer copies of packages that Debian has.
# Those versions are made up. A package under `bookworm` or `trixie` is in that system's repository alone.
clusterd:
  bookworm:
    aventer-mesos:
      versions: [1.11.0-0.7.1.debian12, 1.11.0-0.9.0.debian12, 1.12.0-0.1.0.debian12]
      depends: libapr1,libcurl4-nss-dev,libsvn-dev,protobuf-compiler,libevent-openssl-2.1-7,libevent-pthreads-2.1-7
  trixie:  # Clusterd has no recipe for Debian 13. This is what its recipe for Ubuntu 24.04 would give.
    aventer-mesos:
      versions: [1.11.0-0.9.0.debian13]
      depends: libapr1,libsvn-dev,libevent-openssl-2.1-7t64,libevent-pthreads-2.1-7t64
  all:
    libsvn-dev: {versions: [99-1]}
    zookeeper: {versions: [3.9.4-0.1]}
htcondor:
  bookworm:
    condor:
      versions: [25.0.12-1+deb12, 25.0.13-1+deb12, 25.14.1-1+deb12]
      depends: &condor >-
        adduser, libdate-manip-perl, python3, python3-cryptography, python3-requests, libcom-err2, libgssapi-krb5-2,
        libk5crypto3, libkrb5-3, libkrb5support0, libmunge2, net-tools, cryptsetup, pelican (>= 7.26.0),
        pelican-osdf-compat (>= 7.26.0), libjs-bootstrap, libjs-jquery, jq
  trixie:
    condor: {versions: [25.0.12-1+deb13, 25.0.13-1+deb13, 25.14.1-1+deb13], depends: *condor}
  all:
    pelican: {versions: [7.25.0-1, 7.26.0-1]}
    pelican-osdf-compat: {versions: [7.25.0-1, 7.26.0-1], depends: pelican}
    jq: {versions: [99-1]}
hashicorp:
  all:
    consul: {versions: [1.22.0-1, 2.0.2-1, 2.1.0-1], depends: openssl}
    openssl: {versions: [99-1]}
cvmfs:
  all:
    cvmfs:
      versions: [2.13.2, 2.13.3, 3.0.0]
      depends: >-
        cvmfs-config-default | cvmfs-config, gawk, psmisc, lsof, autofs, fuse, curl, attr, libfuse2, zlib1g, gdb,
        uuid-dev, uuid, adduser, cvmfs-libs (= VERSION)
    cvmfs-libs: {versions: [2.13.2, 2.13.3, 3.0.0]}
    cvmfs-config-default: {versions: [2.2-1]}
    autofs: {versions: [99-1]}
nvidia:
  all:
    nvidia-container-toolkit:
      versions: &toolkit [1.19.1-1, 1.20.1-1, 1.21.0-1]
      depends: >-
        nvidia-container-toolkit-base (= VERSION), libnvidia-container-tools (= VERSION),
        libnvidia-container-tools (<< 2.0.0)
    nvidia-container-toolkit-base: {versions: *toolkit}
    libnvidia-container-tools: {versions: *toolkit, depends: "libnvidia-container1 (>= VERSION), libcap2, libseccomp2"}
    libnvidia-container1: {versions: *toolkit}
    libseccomp2: {versions: [99-1]}
cuda:
  bookworm:
    nvidia-driver-cuda:
      versions: &debian12 [580.95.05-1, 595.91.07-1, 615.71.09-2]
      depends: &driver >-
        libcuda1 (= VERSION), libnvidia-ml1 (= VERSION), nvidia-persistenced (= VERSION),
        nvidia-kernel-support (= VERSION)
    nvidia-kernel-open-dkms:
      versions: *debian12
      depends: &module dkms (>= 3.1.8), firmware-nvidia-gsp (= VERSION), g++
    libcuda1: {versions: *debian12}
    libnvidia-ml1: {versions: *debian12}
    nvidia-persistenced: {versions: *debian12, depends: adduser}
    nvidia-kernel-support: {versions: *debian12, depends: kmod}
    firmware-nvidia-gsp: {versions: *debian12}
  trixie:
    nvidia-driver-cuda: {versions: &debian13 [590.44.01-1, 595.91.07-1, 615.71.09-2], depends: *driver}
    nvidia-kernel-open-dkms: {versions: *debian13, depends: *module}
    libcuda1: {versions: *debian13}
    libnvidia-ml1: {versions: *debian13}
    nvidia-persistenced: {versions: *debian13, depends: adduser}
    nvidia-kernel-support: {versions: *debian13, depends: kmod}
    firmware-nvidia-gsp: {versions: *debian13}
  all:
    dkms: {versions: [3.4.3-1], depends: "kmod, gcc, dpkg-dev, make, patch"}
    kmod: {versions: [99-1]}
