"""Number formats, rounding, packing, and data to compute on."""
