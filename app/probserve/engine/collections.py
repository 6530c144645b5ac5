"""From a request whose tensors come in collections, by name, to one whose inputs are flat."""

from collections.abc import Mapping
from typing import Any

from probserve.engine.family import Keys, Names, family_of
from probserve.engine.operation import Operation
from probserve.engine.options import check_names, checked_option
from probserve.errors import InvalidInput
from probserve.settings import Limits


def particular(
    operation: Operation, fields: Mapping[str, Any], names: Names, limits: Limits | None
) -> tuple[Operation, Keys]:
    options = operation.default_options.copy()
    for option in operation.own_options:
        if option.kind in ("text", "list") and (value := fields.get(option.name)) is not None:
            options[option.name] = checked_option(operation, option.name, value)
    return family_of(operation).particular(operation, options, names, limits)


def flattened(
    operation: Operation, fields: dict[str, Any], limits: Limits | None = None
) -> tuple[Operation, dict[str, Any]]:
    """A collection is a mapping, or a frame. It is taken out of `fields`."""
    if not operation.collections:
        return operation, fields
    collections, names = {}, {}
    for each in operation.collections:
        given = fields.pop(each.name, None)
        members = collections[each.name] = {} if given is None else given
        if not hasattr(members, "keys"):
            raise InvalidInput(f"{each.name} must be a mapping. {each.meaning}", field=each.name)
        names[each.name] = members.keys()
    check_names(operation, fields, (*collections, *operation.tensors, *operation.options))
    operation, keys = particular(operation, fields, names, limits)
    for (collection, name), key in keys.items():
        fields[key] = collections[collection][name]
    if isinstance(kept := fields.get("keep"), list | tuple):
        first = operation.collections[0].name
        fields["keep"] = [keys.get((first, n), n) if isinstance(n, str) else n for n in kept]
    return operation, fields
