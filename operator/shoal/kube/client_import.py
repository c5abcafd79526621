"""Imports kubernetes_asyncio without its 900 generated modules, which take a tenth of a start.

Its packages import them all. Here a package runs its `__init__` only when a name in it is missed,
so a plugin can still use all of the library.
"""

import sys
from functools import partial
from importlib import import_module, reload
from importlib.util import find_spec, module_from_spec
from types import ModuleType

_LIBRARY = "kubernetes_asyncio"
_USED = {"Configuration": "configuration", "ApiClient": "api_client", "ApiException": "exceptions"}


def import_client_lazily() -> None:
    if _LIBRARY in sys.modules:
        return
    library, client, models = (
        _empty(_LIBRARY + name) for name in ("", ".client", ".client.models")
    )
    vars(library)["client"], vars(client)["models"] = client, models
    for name, module in _USED.items():
        vars(client)[name] = getattr(import_module(f".{module}", client.__name__), name)
    import_module(".config", _LIBRARY)
    for package in (library, client, models):
        vars(package)["__getattr__"] = partial(_initialize, package)


def _empty(name: str) -> ModuleType:
    spec = find_spec(name)
    assert spec, f"{name} is not installed"
    return sys.modules.setdefault(name, module_from_spec(spec))


def _initialize(package: ModuleType, missed: str) -> object:
    # `inspect` asks every module for names such as `__wrapped__`.
    if missed in ("__all__", "__version__") or not missed.startswith("__"):
        del vars(package)["__getattr__"]
        reload(package)
    return object.__getattribute__(package, missed)
