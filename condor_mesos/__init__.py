"""An HTCondor pool on Mesos that grows with the queue and shrinks to zero."""

from condor_mesos.compat import importer

importer.install()
