"""``python -m netchoice`` is the ``netchoice`` command."""

import sys

from netchoice.cli import main

if __name__ == "__main__":
    sys.exit(main())
