"""The stages that the `grow` kernel cycles through as it grows a tree.

Each stage is a list of independent tasks, which the threads take from a queue:

    START      has no tasks; the leader then sets up the root
    HISTOGRAM  builds the histograms of ranges of the new leaves' rows
    MERGE      adds up each leaf's partial histograms
    SEARCH     gets the siblings' histograms by subtraction, and finds the best splits
    CHOOSE     has no tasks; the leader then picks the leaves to split
    PARTITION  sorts ranges of the split nodes' rows into left and right
    GATHER     copies those rows into place, and the cycle starts again at HISTOGRAM
    LEAF_SUMS  at the end, sums each leaf's gradients at full precision
"""

START, HISTOGRAM, MERGE, SEARCH, CHOOSE, PARTITION, GATHER, LEAF_SUMS, DONE = range(9)
