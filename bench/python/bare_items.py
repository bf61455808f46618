"""For each count that it reads, writes so many items as JSON lines, with one write each."""

import json
import os
import sys

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
for line in sys.stdin:
    for i in range(int(line)):
        os.write(1, (encode({"id": i, "total": 3 * i}) + "\n").encode())
