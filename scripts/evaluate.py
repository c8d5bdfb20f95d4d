"""The same as `tfmcgan evaluate`."""

import sys

from tfmcgan.cli import main

main(["evaluate", *sys.argv[1:]])
