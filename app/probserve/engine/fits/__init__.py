"""Maximum-likelihood fits, many at once."""
