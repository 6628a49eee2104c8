"""How close the model comes to simulated traffic and to measured time."""
