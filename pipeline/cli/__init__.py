"""The `intentrec` command: its subcommands, and what they print."""
