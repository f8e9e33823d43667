"""Sealing leaks. The solid so far and its barriers go in; a fuller solid comes out.

Whether one lattice edge happens to be open must not decide the fate of a large space. So leaks are judged by width:

1. `space`: list the leaves around the obstacles, on a coarser lattice (`pyramid`) if the width is large.
2. `chambers`: grow the obstacles by half the width. Air that is then cut off is the core of a chamber.
3. `sharing`: the chambers and the open air grow back until they meet, in the leaks.

`sealing` takes these steps for each width, from the largest down, and then fills all the air that is shut in.
"""
