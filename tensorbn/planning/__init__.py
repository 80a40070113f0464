"""From index sets to an immutable `Plan`. Nothing here sees an array."""
