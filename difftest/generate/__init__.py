"""The sources of cases, one for each command."""
