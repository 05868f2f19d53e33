#!/bin/sh -e
# Over NFS, two jobs that append at once can overwrite each other's line. The lock makes them take turns.
exec 3>>"$1"
flock 3
echo "$USER was here" >&3
cat "$1"
