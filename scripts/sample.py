"""The same as `tfmcgan sample`."""

import sys

from tfmcgan.cli import main

main(["sample", *sys.argv[1:]])
