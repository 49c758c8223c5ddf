"""``python -m cochsep``."""

import sys

from cochsep.cli.main import main

sys.exit(main())
