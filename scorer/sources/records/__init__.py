"""What the readers of research databases share: finding and scanning tables, item maps, stays and settings."""
