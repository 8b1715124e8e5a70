"""From a run to typed results: events, ranking and citations, with every series that is drawn."""
