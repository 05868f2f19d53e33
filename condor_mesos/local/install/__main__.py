"""Fills the cache ahead of time, so that no test's time limit covers a download."""

import sys

from condor_mesos.errors import InstallError

from . import install, install_image

try:
    install()
    install_image()
except InstallError as error:
    sys.exit(str(error))
