"""The losses that boosting minimises. `base.Loss` is their interface, and `registry` names them."""
