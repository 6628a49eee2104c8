"""`python -m hotloop`."""

from hotloop.cli import main

raise SystemExit(main())
