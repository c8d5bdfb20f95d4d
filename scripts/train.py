"""The same as `tfmcgan train`."""

import sys

from tfmcgan.cli import main

main(["train", *sys.argv[1:]])
