"""An HTCondor pool on Mesos that grows with the queue and shrinks to zero."""
