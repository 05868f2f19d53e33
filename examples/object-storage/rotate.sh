#!/bin/sh
set -e
tr A-Za-z N-ZA-Mn-za-m <"$1" >"$2"
echo "Wrote $(wc -c <"$2") bytes"
