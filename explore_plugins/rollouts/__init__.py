"""Ways to carry a model's uncertainty through imagined steps."""
