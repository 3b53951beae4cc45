"""Pictures in any form, as upright 8-bit arrays."""
