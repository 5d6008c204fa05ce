"""A command from end to end: its sources run on each toolchain, into one folder and its reports."""
