#!/bin/sh
# HTCondor starts each job in a container through this, as the user of the job's slot.

# /tmp is shared. Hide new files from the neighbours, and drop what this account's last job left.
# An ssh session into a job comes through here too, and must leave that job's files alone.
umask 027
[ -n "${_CONDOR_JOB_PIDS-}" ] || find /tmp /var/tmp /dev/shm -xdev -mindepth 1 -uid "$(id -u)" -delete 2>/dev/null

# Should the kernel have to kill for memory, it picks the job that is furthest over its request.
memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD" 2>/dev/null)
echo $((1000 - 1000 * ${memory:-0} / CONDOR_MESOS_MEMORY_LIMIT)) 2>/dev/null >/proc/self/oom_score_adj

[ "${HOME-}" != /root ] || HOME=$_CONDOR_SCRATCH_DIR
unset memory CONDOR_MESOS_MEMORY_LIMIT CONDOR_PRIVATE_SHARED_PORT_COOKIE

# The schedd holds a job that ends with this status, as it would one that cannot start with no wrapper.
trap 'exit 213' EXIT
exec "$@"
