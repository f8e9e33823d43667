"""`sign="winding"`: boundary loops in; out comes their share of the winding number, near its level of one half.

The generalized winding number is that of Jacobson, Kavan and Sorkine-Hornung (2013). Far loops are summed as dipoles,
after Barill et al., "Fast Winding Numbers for Soups and Clouds" (2018).
"""
