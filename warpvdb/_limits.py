"""Stated limits. docs/limits.md lists them for users."""

MIN_COORDINATE = -(2**20)
MAX_COORDINATE = 2**20 - 1
MAX_ROWS = 2**31 - 1  # Warp indexes each array dimension with an int32
MAX_LEAVES = MAX_ROWS // 8
MAX_RESOLUTION = 16384  # beyond it, float32 voxel coordinates are coarser than 1/512 voxel
MAX_FACES = 200_000_000
MAX_CROSSING_PAIRS = 50_000_000  # a pile of triangles has a number that grows with the square of its faces
MAX_CONCAVE_CORNERS = 20_000  # of one polygon in a file; cutting it into triangles takes quadratic time
MAX_HASH_ROWS = 700_000_000  # its slots, a power of two, must have int32 numbers
MAX_PICTURE_SIZE = 4096  # pixels a side
MAX_FILE_BYTES = 16 * 2**30
TEXT_MEMORY_RATIO = 14  # of the memory that reading a text file may take, to its size. Most take 7 to 10
MAX_PACKING_RATIO = 100  # of a gzip or zip file. Meshes reach about 20, and a run of zeros 1,000
UNPACKED_BYTES_ALWAYS_ALLOWED = 128 * 2**20
MAX_LOADING_RATIO = 300  # of the memory in which a library loads an FBX or USD file, to the file's size
LOADED_BYTES_ALWAYS_ALLOWED = 300 * 2**20
MAX_USD_COPIED_PRIMS = 1_000_000  # made by references that are not instanceable
MAX_3MF_COMPONENTS = 1_000_000  # mesh objects that a file places, with those in components
MAX_TEXTURE_SIZE = 8192  # texels a side
MAX_TEXTURED_FACES = 1_000_000  # unwrapping them takes about a minute of one core
MAX_VXZ_VOXELS = 200_000_000
MAX_PARTS = 1024  # of a collider
MAX_FUSED_LEAVES = 2**21  # a power of two, whose voxels have int32 numbers
MAX_FUSED_BAND = 16  # voxels; each pixel lists the leaves in a box this far around it
MAX_SMOOTHING = 32  # voxels of a smoothing or blending radius; the band is widened by as much
