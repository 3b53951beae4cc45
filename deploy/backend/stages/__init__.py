"""The pieces in which a model runs. `base` has their interface, and `plan` lists them."""
