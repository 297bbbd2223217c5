"""A reader for each data set's files. Each gives a `Listing`, whose classes and boxes `sources` checks."""
