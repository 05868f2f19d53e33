#!/bin/sh
# Gives a worker the transfer plugin for s3:// URLs, if the pool has a store. Usage: s3.sh INPUT HOME
set -eu
input=$1 home=$2

store=$(sed -n 's/^CONDOR_MESOS_STORE = //p' "$home/config")
[ -n "$store" ] || exit 0
python=$(command -v python3) && "$python" -ISc 'import ssl, sys; sys.exit(sys.version_info < (3, 9))' || {
    echo "This worker takes no job with an s3:// URL. Set worker_image to an image that has Python 3.9 or later." >&2
    exit 0
}
case $home in *[\ ,]*) # HTCondor would split the plugin's path there.
    echo "This worker takes no job with an s3:// URL. Set worker_dir to a path with no space or comma." >&2
    exit 0
    ;;
esac

# Jobs cannot read INPUT.
mkdir "$home/plugin"
cp -R "$input/s3" "$home/plugin"
printf '%s\n' "$store" >"$home/plugin/store.json"
cat >"$home/plugin/object_storage" <<PLUGIN
#!/bin/sh
[ "\$1" = -classad ] || exec "$python" -ISBX utf8 -c \\
    'import sys; sys.path.append(sys.argv.pop(1)); from s3 import plugin; sys.exit(plugin.main())' \\
    "\${0%/*}" -store "\${0%/*}/store.json" "\$@"
printf '%s\n' 'PluginType = "FileTransfer"' 'PluginVersion = "1"' 'SupportedMethods = "s3"' 'MultipleFileSupport = true'
PLUGIN
chmod -R a+rX "$home/plugin"
chmod a+x "$home/plugin/object_storage"

cat >>"$home/config" <<'CONFIG'
FILETRANSFER_PLUGINS = $(FILETRANSFER_PLUGINS), $(LOCAL_DIR)/plugin/object_storage
HasObjectStorage = true
STARTD_ATTRS = $(STARTD_ATTRS), HasObjectStorage
CONFIG
