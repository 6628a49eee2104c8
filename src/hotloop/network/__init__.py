"""A network is a list of steps, each a plain loop nest, compiled as one kernel over one arena."""
