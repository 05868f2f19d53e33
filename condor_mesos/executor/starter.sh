#!/bin/sh
# The startd runs this, as root, in the place of condor_starter. It gives the job its share of CPU and a limit on its
# processes. HTCondor then limits its memory, in a cgroup below this one. A job wrapper would hide from HTCondor that a
# program cannot start, and after a starter's hook HTCondor 23.9 uses no cgroup.
home=${0%/*}
{ read -r starter && read -r input && read -r cgroups && read -r capped && read -r accounts; } <"$home/private/starter"
[ "$1" != -classad ] || exec "$starter" "$@"

# The startd lists a core for each one that the job asked for. They are only counted, as other workers share them.
cores=0
for _ in ${_CONDOR_STARTD_ASSIGNED_AFFINITY:-0}; do cores=$((cores + 1)); done
unset _CONDOR_STARTD_ASSIGNED_AFFINITY _CONDOR_ENFORCE_CPU_AFFINITY
processes=$((4096 * cores)) weight=$((cores > 100 ? 10000 : 100 * cores))
# A worker that has only part of its machine is held to it by a quota, which weights do not divide. So its jobs are too.
quota=$((100000 * cores))

case $cgroups in
v2)
    own=/sys/fs/cgroup/worker/job-$$
    mkdir -p $own/starter $own/job && echo $$ >$own/starter/cgroup.procs || exit
    echo +cpu +memory +pids >$own/cgroup.subtree_control && echo +cpu +memory +pids >$own/job/cgroup.subtree_control
    echo $processes >$own/pids.max && echo $weight >$own/cpu.weight
    [ "$capped" = 0 ] || echo $quota >$own/cpu.max
    ;;
v1)
    top=/sys/fs/cgroup own=worker/job-$$
    mkdir -p $top/pids/$own $top/cpu/$own $top/memory/$own || exit
    for controller in pids cpu memory; do echo 0 >$top/$controller/$own/tasks; done
    echo $processes >$top/pids/$own/pids.max && echo $((1024 * weight / 100)) >$top/cpu/$own/cpu.shares
    [ "$capped" = 0 ] || echo $quota >$top/cpu/$own/cpu.cfs_quota_us
    ;;
esac

# HTCondor gives every member of a parallel job the session of member 0 for a later shadow, which then calls with the
# member's own. Without that one, a restart of the schedd would end the job. entry.sh has noted the worker's claims.
if [ -e "$home/private/claims" ]; then
    while read -r claim; do
        CONDOR_PRIVATE_INHERIT="$CONDOR_PRIVATE_INHERIT SessionKey:$claim"
    done <"$home/private/claims"
    : >"$home/private/started"
fi

if [ -n "$accounts" ]; then
    # Opening the file makes NFS look at it anew.
    if true <"$accounts" && { [ "$accounts" -nt "$home/private/stamp" ] || [ ! -e "$home/private/stamp" ]; }; then
        /bin/sh "$input/accounts.sh" "$accounts" "$home/private"
    fi
else
    account=slot1_1
    for word; do case $word in slot1_*) account=$word ;; esac; done
    export USER="$account" LOGNAME="$account" HOME="$home/execute/dir_$$"
    # The slot's account is this job's alone, and its last job may have been another user's.
    find /tmp /var/tmp /dev/shm -xdev -mindepth 1 -user "$account" -delete 2>/dev/null
fi
exec "$starter" "$@"
