"""What codes, names and answers mean, built in and in a site's own file."""
