"""Sets as the bits of an unsigned integer."""

from raytrace.jit import inlined, unsigned


@inlined
def count_bits(bits: int) -> int:
    """LLVM turns this into one instruction."""
    bits -= (bits >> unsigned(1)) & unsigned(0x5555555555555555)
    bits = (bits & unsigned(0x3333333333333333)) + ((bits >> unsigned(2)) & unsigned(0x3333333333333333))
    bits = (bits + (bits >> unsigned(4))) & unsigned(0x0F0F0F0F0F0F0F0F)
    return ((bits * unsigned(0x0101010101010101)) >> unsigned(56)) & unsigned(0xFF)


@inlined
def lowest_bit(bits: int) -> int:
    return count_bits(~bits & (bits - unsigned(1)))
