"""Running summaries: what they gather from each batch, and how they merge and are stored."""
