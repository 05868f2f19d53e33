#!/bin/sh
# Starts a worker's condor_master. Usage: entry.sh HOME LOG [CPUS HOST_CPUS [ACCOUNTS]]
# With the sizes it is root in a container. Each job gets an account of its own, or its owner's among ACCOUNTS.
set -eu
input=${0%/*} home=$1 log=$2

master=$(PATH=$PATH:/usr/sbin:/usr/local/sbin command -v condor_master) || {
    echo "There is no condor_master on the PATH. Set worker_image to an image that has HTCondor." >&2
    exit 127
}

# The rest of HTCondor lies beside the real program, and not beside a link to it. Not every image has readlink.
while master=$(cd -P "${master%/*}/" && pwd -P)/${master##*/} && [ -L "$master" ]; do
    target=$(QUOTING_STYLE=literal ls -ld "$master") && target=${target#*"$master -> "}
    case $target in /*) master=$target ;; *) master=${master%/*}/$target ;; esac
done
release=${master%/*/*}

mkdir -p "$home/tokens.d" "$home/execute" "$home/private/lock" "$home/private/spool"
chmod 700 "$home/tokens.d" "$home/private"
(umask 077 && cat "$input/token" >"$home/tokens.d/token")
cat "$input/config" - >"$home/config" <<CONFIG
RELEASE_DIR = $release
LOCAL_DIR = $home
LOCK = $home/private/lock
RUN = $home/private/lock
SPOOL = $home/private/spool
CONFIG

# Debian's and Red Hat's packages each keep this template where HTCondor does not look by default.
for folder in "$release/lib/condor" "$release/lib64/condor" /etc/condor; do
    template=$folder/condor_ssh_to_job_sshd_config_template
    [ -e "$template" ] || continue
    echo "SSH_TO_JOB_SSHD_CONFIG_TEMPLATE = $template" >>"$home/config"
    break
done

if [ -e "$input/launcher" ]; then
    mkdir -m 755 "$home/bin"
    cat "$input/launcher" >"$home/bin/condor-mesos-launch"
    chmod 755 "$home/bin/condor-mesos-launch"
    ln -s condor-mesos-launch "$home/bin/condor-mesos-rsh"
    ln -s "$release/libexec/condor/condor_chirp" "$home/bin/"
fi

# The executor holds the other ends of these pipes. Opening one for writing first keeps the second open from blocking.
exec 3<>"$input/life" 4<"$input/life" 3<>"$input/news" 5<"$input/news" 3>&-
limits=none

if [ $# -gt 2 ]; then
    cpus=$3 host_cpus=$4 accounts=${5-} first_uid=60000

    account() {
        echo "$1:x:$2:$2::/nonexistent:/bin/sh" >>/etc/passwd
        echo "$1:x:$2:" >>/etc/group
    }
    # HTCondor's own image has such accounts, whose numbers would be those of real users.
    sed -i '/^slot1_[0-9]*:/d' /etc/passwd /etc/group
    account condor_mesos $first_uid
    chown -R $first_uid:$first_uid "$home/execute" "$home/private/lock" "$home/private/spool"
    chown $first_uid:$first_uid "$home/private"
    for script in apptainer.sh starter.sh; do
        cat "$input/$script" >"$home/$script"
    done
    chmod 755 "$home"/*.sh
    mkdir -p -m 1777 "$home/images"
    # HTCondor tests Apptainer on this image. A node's unpacked HTCondor lacks the empty folders that it needs.
    sample=$release/libexec/condor/singularity_test_sandbox
    [ ! -d "$sample" ] || mkdir -p "$sample/dev" "$sample/proc" 2>/dev/null || true
    # A shared folder may lie below the image's /root.
    [ "$(stat -c %d /root)" != "$(stat -c %d /)" ] || chmod o+x /root
    {
        echo "CONDOR_IDS = $first_uid.$first_uid"
        echo "STARTER = $home/starter.sh"
        echo "ASSIGN_CPU_AFFINITY = true" # It tells starter.sh the job's cores.
        echo "CLASSAD_ENABLE_USER_HOME = true"
        echo "STARTER_SETS_HOME_ENV = false"
        echo "CONDOR_SSH_TO_JOB_FAKE_PASSWD_ENTRY = false"
        echo "DEDICATED_EXECUTE_ACCOUNT_REGEXP = slot1_[0-9]+"
        echo "SLOT1_USER = slot1_1" # For a slot that is not divided.
        slot=0
        while [ $((slot += 1)) -le "$cpus" ]; do
            account slot1_$slot $((first_uid + slot))
            echo "SLOT1_${slot}_USER = slot1_$slot"
        done
    } >>"$home/config"
    [ -z "$accounts" ] || /bin/sh "$input/accounts.sh" "$accounts" "$home/private" || true

    # An executor that is root says what it has done from outside to keep the jobs apart.
    files= cgroups= limits=worker
    [ ! -e "$input/awaits-word" ] || read -r files cgroups <&4 || exit 0
    [ ! -d "$log-in-memory" ] || log=$log-in-memory
    if [ "$files" != private ]; then # Then at least nobody can list the neighbours' files.
        for folder in /tmp /var/tmp /dev/shm; do
            [ $folder != /dev/shm ] && grep -q " $folder " /proc/self/mounts || chmod o-r $folder || true
        done
    fi
    if [ -n "$cgroups" ] && [ -e /sys/fs/cgroup/cgroup.procs ]; then
        cgroups=v2 limits=job
        echo "BASE_CGROUP = job" >>"$home/config"
    elif [ -n "$cgroups" ]; then
        cgroups=v1 limits=job
        # Each restart from a checkpoint gets a new name. The starter removes the old cgroup only once the job runs
        # again, and would take the removal of the present one for a lack of memory.
        echo 'BASE_CGROUP = worker/job-$(PID)/$RANDOM_INTEGER(1, 2000000000)' >>"$home/config"
        # HTCondor hands a job its cgroup's folder. On v1, the user's other jobs could move in there.
        chgrp $first_uid /sys/fs/cgroup/*/worker && chmod 750 /sys/fs/cgroup/*/worker
    fi
    # What HTCondor last measures of a job that was killed for memory is next to nothing. ImageSize has its peak.
    [ $limits != job ] || cat >>"$home/config" <<'CONFIG'
MEMORY_USAGE_METRIC = (max({ResidentSetSize, (HoldReasonCode ?: LastHoldReasonCode) =?= 34 ? ImageSize : 0}) + 1023) / 1024
CONFIG
    # Once a slot is claimed, the startd's file has the id of its next claim. starter.sh needs that of the present one.
    [ ! -e "$input/launcher" ] || (
        noted=
        until [ -e "$home/private/started" ]; do
            read -r claim <"$home/private/claim.slot1" && [ "$claim" != "$noted" ] && noted=$claim &&
                printf '%s\n' "$claim" >>"$home/private/claims" || sleep 0.5
        done
    ) 2>/dev/null 4<&- 5<&- &
    starter=$(PATH=${master%/*}:$PATH:/usr/sbin command -v condor_starter) || true
    printf '%s\n' "$starter" "$input" "$cgroups" $((cpus < host_cpus)) "$accounts" >"$home/private/starter"
    unset HOME
fi

/bin/sh "$input/s3.sh" "$input" "$home" || true
cat >>"$home/config" <<CONFIG
LOG = $log
CondorMesosLimits = "$limits"
STARTD_ATTRS = \$(STARTD_ATTRS), CondorMesosLimits
STARTD_ARGS = -pidfile startd.pid
if \$(IsStartd)
    include ifexist : $log/policy
endif
CONFIG

(while read -r _ <&5; do read -r startd <"$log/startd.pid" && kill -HUP "$startd" || true; done) 4<&- &
# A condor_master that restarts itself forgets the signal, so in a container, which ends with it, the signal is repeated.
(read -r _ <&4 || while kill -TERM $$ && [ $# -gt 2 ]; do sleep 30; done) &
exec 4<&- 5<&-

# A launcher takes the whole machine to be its own, and would bind the first rank of every job to the first core.
export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none I_MPI_PIN=off
. "$input/exports"
CONDOR_CONFIG=$home/config exec "$master" -f
