"""`python -m bayesshift`, the same as the `bayesshift` command."""

import sys

from bayesshift.cli import main

if __name__ == "__main__":
    sys.exit(main())
