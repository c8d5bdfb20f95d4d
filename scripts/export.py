"""The same as `tfmcgan export`."""

import sys

from tfmcgan.cli import main

main(["export", *sys.argv[1:]])
