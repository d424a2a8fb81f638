"""Keeps one user, one reward or one swarm of new ids from steering what everyone is shown."""
