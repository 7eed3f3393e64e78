"""Where jobs run: here, sharing the CPUs, or on a cluster."""
