"""Whether to trust a risk: the statistics, and the report that shows them."""
