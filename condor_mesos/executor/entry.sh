#!/bin/sh
# Starts a worker's condor_master. Usage: entry.sh HOME LOG [CPUS MEMORY LIMIT [ACCOUNTS]]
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
LOG = $log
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

if [ $# -gt 2 ]; then
    cpus=$3 memory=$4 limit=$5 accounts=${6-} first_uid=60000

    account() {
        echo "$1:x:$2:$2::/nonexistent:/bin/sh" >>/etc/passwd
        echo "$1:x:$2:" >>/etc/group
    }
    # HTCondor's own image has such accounts, whose numbers would be those of real users.
    sed -i '/^slot1_[0-9]*:/d' /etc/passwd /etc/group
    account condor_mesos $first_uid
    chown -R $first_uid:$first_uid "$home/execute" "$home/private/lock" "$home/private/spool"
    chown $first_uid:$first_uid "$home/private"
    for script in job.sh apptainer.sh; do
        sed "s/@MEMORY_LIMIT@/$limit/" "$input/$script" >"$home/$script"
        chmod 755 "$home/$script"
    done
    # A shared folder may lie below the image's /root.
    [ "$(stat -c %d /root)" != "$(stat -c %d /)" ] || chmod o+x /root
    {
        echo "CONDOR_IDS = $first_uid.$first_uid"
        echo "USER_JOB_WRAPPER = $home/job.sh"
        echo "JOB_RENICE_INCREMENT = 19"  # Within the container only. It lets the guard run ahead of a hog.
        echo "DEDICATED_EXECUTE_ACCOUNT_REGEXP = slot1_[0-9]+"
        slot=0
        while [ $((slot += 1)) -le "$cpus" ]; do
            account slot1_$slot $((first_uid + slot))
            echo "SLOT1_${slot}_USER = slot1_$slot"
        done
    } >>"$home/config"
    [ -z "$accounts" ] || /bin/sh "$input/accounts.sh" "$accounts"
    /bin/sh "$input/memory_guard.sh" $first_uid "$cpus" "$memory" "$limit" &
fi

# The executor holds the other end of this pipe. Opening it for writing first keeps the second open from blocking.
exec 3<>"$input/life" 4<"$input/life" 3>&-
# A condor_master that restarts itself forgets the signal, so in a container, which ends with it, the signal is repeated.
(read -r _ <&4 || while kill -TERM $$ && [ $# -gt 2 ]; do sleep 30; done) &
exec 4<&-

. "$input/exports"
CONDOR_CONFIG=$home/config exec "$master" -f
