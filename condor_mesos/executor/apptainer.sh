#!/bin/sh
# HTCondor runs this as Apptainer. A worker cannot mount an image, so each is unpacked, once for each user.

# Apptainer passes on only the variables that are named so. This comes before our own variables can hide any.
for _name in OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy I_MPI_PIN $CONDOR_MESOS_VARIABLES; do
    eval "export APPTAINERENV_$_name=\"\$$_name\""
done

# HTCondor's test of .sif files. They work wherever folders do.
sample=$(for word; do case $word in */exit_37.sif) echo "${word%/*}/singularity_test_sandbox" ;; esac; done)

# Apptainer would end as if the job had run. The schedd holds a job that ends so, with this reason.
cannot_start() {
    echo "$1" >&2
    reason=$(printf %.800s "$1" | tr '\r\n"\\' "  ' ")
    "${_CONDOR_BIN%/*}/libexec/condor/condor_chirp" set_job_attr_delayed ChirpCannotStart "\"$reason\"" 2>/dev/null
    exit 213
}

unpack() {
    case $1 in
    *://*) APPTAINER_TMPDIR=$cache APPTAINER_CACHEDIR=$layers apptainer --silent build --fix-perms --sandbox "$2" "$1" ;;
    *)
        offset=$(apptainer sif list "$1" | sed -n 's/.*|\([0-9]*\)-[0-9]* *|FS (Squashfs.\*System.*/\1/p')
        PATH=/usr/libexec/apptainer/bin:$PATH # Apptainer's RPM brings its own.
        unsquashfs -no-progress -quiet -no-xattrs -processors 1 -da 16 -fr 16 -offset "${offset:-0}" -dest "$2" "$1" ||
            [ $? = 2 ] # It could not make a device file.
        ;;
    esac
}

# Prints the folder that holds this image.
folder() {
    [ ! -d "$1" ] || { echo "$1" && return; }
    cache=${0%/*}/images/$(id -u) layers=$(grep -m 1 "^$(id -un):" /etc/passwd | cut -d: -f6)/.apptainer
    # Another user's job gets a slot's account next, and must not run what this one left.
    case $(id -un) in slot1_*) cache=$_CONDOR_SCRATCH_DIR/.images layers=$cache ;; esac
    mkdir -p -m 700 "$cache" && [ -O "$cache" ] && [ ! -L "$cache" ] || return
    case $1 in
    *://*) name=$(echo "$1" | sha256sum) ;;
    *) [ -r "$1" ] && name=$({ wc -c <"$1"; head -c 1048576 "$1"; tail -c 1048576 "$1"; } | sha256sum) || return ;;
    esac
    target=$cache/${name%% *}
    (
        flock 9 && [ ! -d "$target" ] || exit 0
        chmod -R u+rwX "$target.part" 2>/dev/null
        rm -rf "$target.part"
        unpack "$1" "$target.part" >&2 && mv "$target.part" "$target"
    ) 9>"$target.lock" </dev/null
    [ -d "$target" ] && echo "$target"
}

# Whether the image has a program at this path. An absolute link leads into the image, so any on the way counts.
in_image() {
    [ -f "$root$1" ] && [ -x "$root$1" ] && return
    way=$1
    while [ -n "$way" ]; do
        case $(readlink "$root$way") in /*) return ;; esac
        way=${way%/*}
    done
    [ -L "$root$1" ]
}

# Whether there is one in the sandbox, the job's own folder or a shared folder, which the container sees too.
outside_image() (
    IFS=, && set -f
    for bound in $_CONDOR_SCRATCH_DIR $_CONDOR_JOB_IWD $CONDOR_MESOS_BINDS; do
        case $1 in "$bound"/*) [ -f "$1" ] && [ -x "$1" ] && return ;; esac
    done
    return 1
)

check() {
    if outside_image "$1"; then
        interpreter=$(head -c 256 "$1" | sed -n '1s/^#![ 	]*\(\/[^ 	]*\).*/\1/p')
        [ -z "$interpreter" ] || in_image "$interpreter" || outside_image "$interpreter" ||
            cannot_start "The container image lacks $interpreter, the interpreter of $1, or that has Windows line endings."
    else
        in_image "$1" || cannot_start "The program $1 is not in the container image or the job's folders, or is not executable."
    fi
}

# The image is the first word after the verb that is neither an option nor an option's value.
expect=verb verb=
for word; do
    shift
    case $expect:$word in
    verb:exec | verb:run | verb:test)
        expect=image verb=$word
        # As in Docker, a job of the docker universe starts through its image's ENTRYPOINT.
        ! grep -qs '^ThroughEntrypoint = true' "${_CONDOR_JOB_AD-}" || word=run
        ;;
    value:*) expect=image ;;
    image:-[BSW] | image:--pwd | image:--home | image:--bind | image:--env | image:--mount) expect=value ;;
    image:-*) ;;
    image:*)
        image=$word expect=program
        case $image in /*/docker://*) image=docker://${image#*/docker://} ;; esac # HTCondor took it for a relative path.
        word=$(folder "${sample:-$image}") ||
            cannot_start "The container image $image is missing, or could not be fetched or unpacked. See the job's error file."
        root=$word
        ;;
    program:*)
        expect=
        # With container_target_dir, the sandbox has another path in there.
        case $verb:${_CONDOR_JOB_AD:+job}:${_CONDOR_SCRATCH_DIR_OUTSIDE_CONTAINER-}:$word in exec:job::/*) check "$word" ;; esac
        ;;
    esac
    set -- "$@" "$word"
done

export APPTAINER_NO_EVAL=1 # Or a shell would expand the job's variables and arguments.
unset APPTAINERENV_HOME # It warns of that one, and sets it by itself.
[ -e /etc/localtime ] || export APPTAINER_NO_MOUNT=/etc/localtime
APPTAINER_BIND=${CONDOR_MESOS_BINDS-} exec apptainer "$@"
