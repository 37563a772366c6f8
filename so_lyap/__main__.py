"""`python -m so_lyap` is the `so-lyap` command."""

import sys

from so_lyap.cli.main import main

sys.exit(main())
