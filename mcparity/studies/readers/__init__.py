"""Read a study's files into one data set per subject."""
