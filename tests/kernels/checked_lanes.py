"""Vector loads and stores use raw pointers, which NUMBA_BOUNDSCHECK does not see. This checks them too."""

from numba.core import cgutils

from driftnest.kernels import lanes


def install():
    unchecked = lanes._address

    def checked(context, builder, array_type, array, offset):
        size = context.make_array(array_type)(context, builder, array).nitems
        for index in (offset, builder.add(offset, offset.type(lanes.WIDTH - 1))):
            cgutils.do_boundscheck(context, builder, index, size)
        return unchecked(context, builder, array_type, array, offset)

    lanes._address = checked
