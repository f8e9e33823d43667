"""The rule for the inside, and every number that it takes.

Air is what can be reached from outside through an opening that was meant. Everything else is solid.

An opening was meant if it is wide against the room behind it, and the faces around it do not explain it as lost faces
of their own. So a cup is open, and a part that lacks a triangle is not.

The question is always put in one way: a union-find gathers a region of air, and the region votes on whether it is
open. `walls.rooms` puts it to the triangles, where the answer brings caps and no lattice matters. `sign.air`
puts it to the samples, for what lies between parts. What is thinner than the samples then gets a skin, by `thin`.

No number here depends on how the mesh is turned or scaled. Those in voxels are about what the lattice can show.
`tests/solid/test_rules.py` has a shape for each rule that goes wrong without it.
"""

# Cracks. Copies of a vertex that differ by noise are one vertex if they are nearer than all three of these.
CRACK_SHARE_OF_MODEL = 1 / 2000  # the rounding of text formats, and no modelled detail
CRACK_VOXELS = 0.25  # so that welding moves no surface visibly
CRACK_SHARE_OF_EDGE = 0.1  # so that small faces do not collapse
WORTH_WELDING = 0.1  # of the open area. Patches must be found again after welding, and stitches mend a few cracks too

# Closed patches. Their volume tells which side is outside, with no rays.
NEARLY_CLOSED = 0.04  # openings over area; a ball whose hole is 0.4 as wide as itself, well short of a cup
LOST_OVER_KEPT = 1.25  # of one flat face: half may be lost, with some room for pieces that have come loose
SMALLEST_PART = 2e-4  # of the area; the shreds of a soup are not worth searching for flat faces
LEAST_BULK = 1e-5  # volume over area to the power of 1.5; with less, a patch is a flat sheet, and its cap lies on it
FLATNESS = 1e-3  # of a gap's width: far above the rounding of a file, and below any modelled bend

# The outer side of an open patch is the one from which more rays get out.
SIGHT_RATIO = 1.5  # a flat sheet is seen alike from both sides, and a hemisphere twice as well from its outer one
SIGHT_DEVIATIONS = 1.5  # of the difference by chance: a wrong wall costs a cap, and a missed one may cost a solid
SEEN_SHARE = 0.3  # of the rays from its darker side; a patch with more is a sheet, and gets no second look

# Open walls stay thin if the room behind them has wide ways out to the air.
WIDE_SLOPE = 0.268  # a cone of 15 degrees must get out, so that the many small holes of a scan do not add up
WIDE_SHARE = 0.02  # of the rays from the walls; a ball passes this when its hole is a good half as wide as itself
PLAIN_SPREAD = 2.0  # mean square over squared mean of the rays' lengths: a ball has 1.1, and a lined wall far more
ENTERED_SHARE = 0.05  # with `close_gaps`, of the wide ways out: a ball gets in only near the middle of an opening
SHALLOW_SHARE = 0.4  # with `close_gaps`: walls of which a ball touches so much from outside are only a curved sheet

# Voids. A shell that faces the opposite way to the wall around it was modelled as one.
AGREEMENT = 0.95  # of a patch's area; with less written one way, its orientation says nothing

# Slits are stitched, since a span over a long, winding loop would cut through the model. A slit is narrower than both.
SLIT_SHARE_OF_MODEL = 0.05
SLIT_SHARE_OF_PERIMETER = 1 / 32  # by this, no edge of a round hole finds a partner
SLIT_SIDES = -0.7  # the cosine between two edges that run opposite ways, within 45 degrees

# Leaks. In a mesh with open or overlapping parts, a narrower gap into a wider space was not meant.
LEAK_SHARE_OF_MODEL = 1 / 40  # the play between the parts of an assembly; doors and windows are wider
WIDEST_LEAK = 12  # voxels; a lattice that fine was chosen to keep such detail
SMALL_BALL = 2  # voxels. The ball that fits in a chamber is one larger than its leak's, or two beyond this radius
CAGE_ODDS = 16  # a space from which over one ray in so many gets out is a cage, however narrow each gap is

# Skins, in voxels.
SKIN_RADIUS = 0.9  # above half a cell's diagonal, so that even a wire's samples join face to face
DEEP_ENOUGH = 0.75  # half a thickness that needs no skin: the samples of such a wire join at least edge to edge
THIN_PART = 2.0  # twice a closed part's volume over its area: a thinner one is fitted, or its volume would be off
MOST_SKIN_SHARE = 0.04  # of the volume: a skin on a thicker part's flanges that adds more is fitted too
ANCHOR_STEPS = 3  # from a whole inner cell; enough for the tip of a right-angled corner, which is not thin
LARGE_POCKET = 64  # samples in one leaf; a skin that shuts in so many has closed a room, and not a crevice
WEDGE_SIDES = -0.5  # the cosine between the ways to two sides; a wedge of over 60 degrees is too short for a tunnel
WEDGE_MARGIN = 0.05  # added to the width of air that the samples can bridge, for skins that are not quite flat
