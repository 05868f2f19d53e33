#!/bin/sh
# Gives a container the pool's users. starter.sh runs it again when they have changed. Usage: accounts.sh FILE FOLDER
set -e
file=$1 kept=$2
[ -e "$kept/passwd" ] || cp /etc/passwd /etc/group "$kept"

# The pool's come first, so that they win over an account of the image with the same name or number.
touch -r "$file" "$kept/stamp.$$"
cat "$file" "$kept/passwd" >/etc/passwd.$$
{
    while IFS=: read -r name _ _ gid _; do echo "$name:x:$gid:"; done <"$file"
    [ ! -e "${file%/*}/.groups" ] || cat "${file%/*}/.groups"
    cat "$kept/group"
} >/etc/group.$$
chmod 644 /etc/passwd.$$ /etc/group.$$
mv /etc/passwd.$$ /etc/passwd
mv /etc/group.$$ /etc/group
mv "$kept/stamp.$$" "$kept/stamp"
