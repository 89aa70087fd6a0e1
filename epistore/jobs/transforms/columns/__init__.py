"""`--select`: the columns of a field, and the groups that GR00T gives them."""
