"""Adding a ray to a zone's sums, and remembering the routes that are worth solving exactly there.

A zone has a few slots, and a hash picks each route's. The strongest route to come keeps the slot. Two strong
routes may want the same one, but the hash differs from zone to zone, so a neighbour will hold the other.
"""

from raytrace.jit import inlined, single, unsigned
from raytrace.kernels.layout import Record
from raytrace.kernels.rays.records import EARLY_BITS, STRONG_BITS, Launch
from raytrace.kernels.rays.walking import MIXER


@inlined
def add_ray(
    launch: Launch, zone: int, ray: Record, sums: tuple[float, float], merits: tuple[float, float]
) -> None:
    """`sums` are the ray's intensity and lag. `merits` rank its route among the strong and the early ones."""
    mixed = (ray.route + unsigned(zone)) * unsigned(MIXER)
    slot = launch.slots[unsigned(zone) << unsigned(STRONG_BITS) | mixed >> unsigned(64 - STRONG_BITS)]
    tally, tag = launch.tallies[unsigned(zone)], ray.route >> unsigned(32)
    if merits[0] > slot.merit:
        if slot.tag != tag:
            slot.own[0] = slot.own[1] = slot.own[2] = 0.0
        slot.tag, slot.turn, slot.merit = tag, ray.turn, merits[0]
    intensity, lag_m, is_own = single(sums[0]), single(sums[1]), single(slot.tag == tag)
    for order in range(3):
        tally.sums[order] += intensity
        slot.own[order] += intensity * is_own
        intensity *= lag_m
    early = mixed >> unsigned(64 - EARLY_BITS)
    if merits[1] > tally.early_merits[early]:
        tally.early_merits[early], tally.early_turns[early] = merits[1], ray.turn
