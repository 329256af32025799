"""The stand-alone program: the app on a double click, and the whole command line otherwise."""

import multiprocessing
import sys
from pathlib import Path

from nital.cli import main

multiprocessing.freeze_support()
if len(sys.argv) == 1 or (len(sys.argv) == 2 and Path(sys.argv[1]).is_absolute()):  # or a folder dropped on it
    sys.argv.insert(1, "app")
main()
