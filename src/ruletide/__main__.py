"""`python -m ruletide`."""

from ruletide.cli import main

main()
