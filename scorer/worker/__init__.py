"""The Faust worker behind `msofa serve`."""
