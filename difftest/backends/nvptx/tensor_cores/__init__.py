"""What wgmma and tcgen05 do with shared memory and tensor memory, given their operands."""
