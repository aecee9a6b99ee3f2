"""What `evaluate`, `recalibrate` and `develop` read and write: a source or a site's table, and reports."""
