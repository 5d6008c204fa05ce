"""Judging cases, and grouping and confirming what fails. It yields events and never prints."""
