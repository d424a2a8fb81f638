"""The graph of a round, its runners, the command line, the serving client and experiments."""
