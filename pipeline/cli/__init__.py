"""The `intentrec` command: a file for each subcommand, with what it prints."""
