"""What is drawn of a fit. Only `figure`, `panel` and `traces` need matplotlib."""
