"""Building a site's own risk model by the recipes of three published studies."""
