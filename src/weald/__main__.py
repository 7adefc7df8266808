"""`python -m weald` is the `weald` command."""

from weald.cli import main

raise SystemExit(main())
