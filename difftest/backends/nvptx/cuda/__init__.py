"""Running PTX on a real GPU."""
