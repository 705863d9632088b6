"""Short code for indexing arrays with integers, which is most of what a kernel does.

Numba's own passes every array through memory, for LLVM to clean up, which slows compiling.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.np.arrayobj import load_item, store_item


class _Lower(Lower):
    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        pointer = self._item_pointer(value, index)
        if pointer is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        kind = self.typeof(value.name)
        return self.context.cast(
            self.builder, load_item(self.context, self.builder, kind, pointer), kind.dtype, resty
        )

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        pointer = self._item_pointer(target, index)
        if pointer is None:
            return super().lower_setitem(target, index, value, signature)
        kind = self.typeof(target.name)
        item = self.context.cast(self.builder, self.loadvar(value.name), self.typeof(value.name), kind.dtype)
        return store_item(self.context, self.builder, kind, item, pointer)

    def _item_pointer(self, array: Any, index: Any) -> Any:
        """Return None unless it is one item of a contiguous array, and no bounds are to be checked."""
        kind = self.typeof(array.name)
        index_kind = self.typeof(index.name)
        builder = self.builder
        is_tuple = isinstance(index_kind, types.BaseTuple)
        kinds = list(index_kind) if is_tuple else [index_kind]
        is_item = isinstance(kind, types.Array) and (kind.layout, kind.ndim) == ("C", len(kinds))
        if (
            not is_item
            or self.context.enable_boundscheck
            or not all(isinstance(each, types.Integer) for each in kinds)
        ):
            return None
        model = self.context.data_model_manager[kind]
        whole = self.loadvar(array.name)
        given = self.loadvar(index.name)
        places = cgutils.unpack_tuple(builder, given) if is_tuple else [given]
        offset = None
        for axis, (place, own) in enumerate(zip(places, kinds, strict=True)):
            place = self.context.cast(builder, place, own, types.intp)
            size = builder.extract_value(whole, [model.get_field_position("shape"), axis])
            place = builder.select(
                builder.icmp_signed("<", place, place.type(0)), builder.add(place, size), place
            )
            offset = place if offset is None else builder.add(builder.mul(offset, size), place)
        return builder.gep(builder.extract_value(whole, model.get_field_position("data")), [offset])


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(NativeLowering):
    _name = "driftnest_lowering"
    lowering_class = _Lower
