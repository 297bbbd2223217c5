"""The entry point of both `jvo` and `python -m jvo.main`."""

import sys

from jvo.cli import run


def main() -> None:
    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
