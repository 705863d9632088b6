"""A choice between two numbers that stays fast in a vectorized loop."""

from driftnest.kernels.jit import inline


@inline
def choose(condition: bool, chosen: float, otherwise: float) -> float:
    """Use it where an array's entry is either replaced or kept.

    LLVM would make a masked store of that, which takes some processors dozens of cycles. Adding 0 hides
    from it that the entry may stay as it is.
    """
    return (chosen if condition else otherwise) + 0.0
