import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "sdk/python"))

from total import total

from wproto import Worker

worker = Worker()
worker.handle(total)
worker.run()
