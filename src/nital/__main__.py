"""`python -m nital`."""

from nital.cli import main

main()
