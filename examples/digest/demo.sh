#!/usr/bin/env bash
# Usage: demo.sh TREE OUT
# Digests TREE on a pool of PHP workers, checks the result against sha256sum, and leaves both lists in OUT.
set -euo pipefail
export LC_ALL=C

tree=$(cd -- "${1:?usage: demo.sh TREE OUT}" && pwd)
mkdir -p -- "${2:?usage: demo.sh TREE OUT}"
out=$(cd -- "$2" && pwd)
cd "$(dirname "$0")"
go build -o "$out/digest" .

echo "tree:    $tree"
TIMEFORMAT='time:    %2R s on a pool of PHP workers'
time "$out/digest" "$tree" >"$out/wproto.sha256"
echo "files:   $(wc -l <"$out/wproto.sha256")"
echo "digests: $out/wproto.sha256"

find "$tree/" -type f -exec sha256sum {} + >"$out/sha256sum.sha256"
if diff <(sort "$out/wproto.sha256") <(sort "$out/sha256sum.sha256"); then
	echo "match:   yes, every line equals sha256sum's"
else
	echo "match:   NO"
	exit 1
fi
