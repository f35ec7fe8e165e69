"""`python -m veilsum.console`."""

import os
import sys

from veilsum.console.command import main

status = main()
sys.stdout.flush()
sys.stderr.flush()
# Python would wait for the threads of queries that are still running. Whatever they write survives a kill.
os._exit(status)
