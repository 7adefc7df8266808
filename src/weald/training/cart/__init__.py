"""Training of CART trees, random forests and extra trees, which all use one exact tree grower.

Each part imports only from those after it: `forest`, `tree`, `splitting`, `linear`, `criteria`,
`binning`, `data`, and the arrays in `state`.
"""
