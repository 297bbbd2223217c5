"""Grid and random searches over config keys. Each trial is an ordinary run, in a process of its own."""
