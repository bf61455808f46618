#!/bin/sh
# Usage: run.sh JSON
cd "$(dirname "$0")" || exit
exec go run ../../cmd/wproto call report "$1" --env PYTHONPATH=../../sdk/python \
	--pool 'python=python3 worker.py' --pool 'node=node worker.mjs' -- php worker.php
