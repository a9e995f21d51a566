"""``python -m bayesgp``."""

import sys

from bayesgp.cli import main

if __name__ == "__main__":
    sys.exit(main())
