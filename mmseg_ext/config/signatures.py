"""List the config keys that a component accepts.

A component that passes arguments to a class other than its base declares the class
attribute `forwarded_arguments`. It maps the name of a constructor parameter, either
the `**` parameter or one that takes a dict, to the class that receives its items.
"""

import inspect
from collections.abc import Callable, Mapping

Component = Callable[..., object]


def get_forwarded_arguments(component: Component | None) -> Mapping[str, type]:
    """Return the `forwarded_arguments` of `component`, or an empty mapping."""
    return getattr(component, 'forwarded_arguments', {})


def list_parameters(component: Component) -> dict[str, inspect.Parameter]:
    """Return the parameters of `component` by name, including forwarded ones."""
    functions = [component]
    if inspect.isclass(component):
        namespaces = map(vars, component.__mro__[:-1])
        functions = [n['__init__'] for n in namespaces if '__init__' in n]
    parameters: dict[str, inspect.Parameter] = {}
    for function in functions:
        signature = inspect.signature(function).parameters.values()
        named = {p.name: p for p in signature if p.kind is not p.VAR_KEYWORD}
        parameters = named | parameters
        variadic = next((p.name for p in signature if p.kind is p.VAR_KEYWORD), None)
        if variadic is None:
            break
        if receiver := get_forwarded_arguments(component).get(variadic):
            parameters = list_parameters(receiver) | parameters
    parameters.pop('self', None)
    return parameters
