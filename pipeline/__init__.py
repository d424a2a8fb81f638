"""The graph of a round, its local runner, the command line and the simulator."""
