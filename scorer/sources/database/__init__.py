"""What the readers of research databases share: tables, item maps, stays and settings."""
