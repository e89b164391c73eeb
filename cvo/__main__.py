"""Makes `python -m cvo` the same as `cvo`."""

from cvo.cli.app import main

main()
