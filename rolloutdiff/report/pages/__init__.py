"""Results in plain words, as blocks. Each page is written once, for every renderer."""
