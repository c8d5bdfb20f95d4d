"""The same as `tfmcgan evaluate`."""

import sys
from pathlib import Path

# So that it runs from a checkout in which only requirements.txt is installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tfmcgan.cli import main

main(["evaluate", *sys.argv[1:]])
