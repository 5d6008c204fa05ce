"""What the instruction sets allow, and how each tool spells it. No I/O happens here."""
