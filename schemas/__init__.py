"""The settings, and the layout of everything that the steps hand to one another."""
