"""What the current format holds, field by field.

The words of these declarations are in `../kinds.py`. Read `models.py` first, which declares a saved model.
Kernels check no bounds, so each saved index has a rule here. A change needs an upgrade from the last release.
"""
