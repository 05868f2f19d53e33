#!/bin/sh
# Every member runs this script. mpirun starts once, with one rank for each core of each member.
exec condor-mesos-launch mpirun ./allreduce
