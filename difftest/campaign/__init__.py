"""Sweeping, fuzzing, shrinking and grouping. A campaign yields events and never prints."""
