"""`python -m veilsum.console`."""

import sys

from veilsum.console.command import main

sys.exit(main())
