"""From pictures to regions, for extraction and for answering."""
