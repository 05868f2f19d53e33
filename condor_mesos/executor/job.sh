#!/bin/sh
# HTCondor starts each job in a container through this, as the job's owner or as the user of its slot.
# entry.sh fills in the memory limit.

# A user who was added a moment ago reaches /etc/passwd within seconds.
for _ in 1 2 3 4 5 6 7 8 9 10; do
    USER=$(id -un 2>/dev/null) && break
    sleep 3
done
export USER LOGNAME="$USER"

case $USER:${HOME:-/root} in
slot1_*:/root | slot1_*:/nonexistent) export HOME="$_CONDOR_SCRATCH_DIR" ;;
slot1_*) ;;
*:/root | *:"$_CONDOR_SCRATCH_DIR") export HOME="$(grep -m 1 "^$USER:" /etc/passwd | cut -d: -f6)" ;;
esac

# /tmp and /dev/shm are shared. Hide new files from the neighbours, and drop what this account's earlier jobs left,
# unless one still runs. An owner's files stay in /tmp, where their home may be mounted.
umask 027
(
    read -r self _ </proc/self/stat
    for process in /proc/[0-9]*; do
        [ ! -O "$process" ] || [ "$process" = /proc/$$ ] || [ "$process" = "/proc/$self" ] || exit
    done
    case $USER in slot1_*) litter="/tmp /var/tmp /dev/shm" ;; *) litter=/dev/shm ;; esac
    find $litter -xdev -mindepth 1 -user "$USER" -delete
) 2>/dev/null

# Should the kernel have to kill for memory, it picks the job that is furthest over its request.
(
    memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
    echo $((1000 - 1000 * ${memory:-0} / @MEMORY_LIMIT@)) >/proc/$$/oom_score_adj
) 2>/dev/null
unset CONDOR_PRIVATE_SHARED_PORT_COOKIE

# The schedd holds a job that ends with this status, as it would one that cannot start with no wrapper.
# Where sh is bash, a failed exec skips the trap unless execfail is set.
[ -z "${BASH_VERSION-}" ] || shopt -s execfail 2>/dev/null
trap 'exit 213' EXIT
exec "$@"
