#!/bin/sh
# HTCondor waits for its mailer, so this only leaves the mail for the ledger to send.
PATH=/usr/bin:/bin
name=$(date +%s.%N).$$
cd "${0%/*}/mail" && cat >".$name" && mv ".$name" "$name"
