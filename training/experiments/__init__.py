"""Fair comparisons: arms that differ in one key, tuned alike, over several seeds."""
