#!/bin/sh
# Packages ask this before they start, stop or restart a service. condor-mesos refuses for those that it runs.
[ -z "${{ installing }}" ] || exit 101
[ "$1" != --quiet ] || shift
case ${1%.*} in
{{ names | join(" | ") }}) exit 101 ;;
esac
