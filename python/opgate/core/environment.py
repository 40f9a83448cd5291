"""What is loaded into a worker, and what a dotted name means there."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from opgate.core.errors import Invalid, Problem, blamed_on
from opgate.core.tensors import default_dtype
from opgate.native.binding import engine

AUTOTUNERS = "triton.runtime.autotuner"
BACKWARD = ".backward"


def import_file(file: Path, name: str) -> ModuleType:
    """Its neighbours can be imported too, but shadow nothing."""
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    for loaded in (sys.modules.get(name), sys.modules.get(file.stem)):
        if getattr(loaded, "__file__", None) == str(file) and loaded is not None:
            return loaded
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is no Python source")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def import_source(file: Path) -> ModuleType:
    """Under the file's own name, unless that is another module's."""
    taken = file.stem in sys.modules or not file.stem.isidentifier()
    if not taken and (found := importlib.util.find_spec(file.stem)):
        taken = found.origin != str(file)
    return import_file(file, f"{file.stem}_{len(sys.modules)}" if taken else file.stem)


def find(path: str) -> Any:
    """What a dotted path names. Modules on the way are imported."""
    first, *rest = path.split(".")
    if not all(part.isidentifier() for part in (first, *rest)):
        raise LookupError("it is no dotted path")
    with blamed_on(f"importing {path}", "API_PARSE_FAIL", Invalid):
        if first not in sys.modules and importlib.util.find_spec(first) is None:
            found = None
        else:
            found = importlib.import_module(first)
    if found is None:
        advice = "; a contract is named as in opgate.contracts.attention" * (first == "contracts")
        raise LookupError(f"{sys.executable} has no module {first}{advice}")
    for count, part in enumerate(rest):
        if not hasattr(found, part) and "__path__" in getattr(found, "__dict__", {}):
            with blamed_on(f"importing {path}", "API_PARSE_FAIL", Invalid):
                if importlib.util.find_spec(f"{found.__name__}.{part}"):
                    importlib.import_module(f"{found.__name__}.{part}")
        if not hasattr(found, part):
            advice = (
                "; load it with --load-library or --import" if path.startswith("torch.ops.") else ""
            )
            raise LookupError(f"{'.'.join([first, *rest[:count]])} has no {part}{advice}")
        found = getattr(found, part)
    return found


def overloads_of(function: Any) -> list[Any]:
    """The dispatcher's operators that a callable is. None for any other callable."""
    function = getattr(function, "_opoverload", function)
    if isinstance(function, torch._ops.OpOverload):
        return [function]
    if isinstance(function, torch._ops.OpOverloadPacket):
        return [getattr(function, name) for name in function.overloads()]  # type: ignore[no-untyped-call]
    return []


@dataclass
class Callee:
    function: Callable[..., Any]
    label: str  # names it and its file
    has_backward: bool
    is_provider: bool


class Environment:
    def __init__(self, settings: engine.PythonSettings) -> None:
        user, path = settings.user, settings.path
        self.device_name = f"cuda:{path.device}" if path.backend == "cuda" else user.torch_device
        self.hardware = ""  # the name that the device gives itself, once it is open
        self._libraries = path.libraries
        self._has_named_libraries = path.has_named_libraries
        self._origins = dict.fromkeys(torch._C._dispatch_get_all_op_names(), "PyTorch")
        self._kernels_of_pytorch = set(getattr(torch.library, "_impls", ()))
        sys.path.append(str(Path.cwd()))

        # A C library is the engine's to load.
        named = self._libraries if self._has_named_libraries and not settings.is_aclnn else []
        for library in named + user.loaded_libraries:
            self._load(library)
        for name in user.imports:
            with blamed_on(f"importing {name}", "", Problem):
                module = (
                    import_source(Path(name))
                    if name.endswith(".py")
                    else importlib.import_module(name)
                )
            self._note_origin(getattr(module, "__file__", None) or name)
        self._default_dtype = torch.get_default_dtype()
        self._providers = [each.path for each in user.providers]

    @property
    def is_our_torch(self) -> bool:
        return torch.__version__.partition("+")[0] == engine.TORCH_VERSION

    @contextmanager
    def for_hooks(self) -> Iterator[None]:
        """They get CPU tensors, and none of the settings that an earlier launch has left."""
        device = torch.get_default_device()
        with ExitStack() as stack:
            stack.enter_context(default_dtype(self._default_dtype))
            stack.enter_context(torch.autocast("cpu", enabled=False))
            if device.type != "cpu":
                torch.set_default_device(None)
                stack.callback(torch.set_default_device, device)
            yield

    def require_providers(self) -> None:
        for path in self._providers:
            self.resolve(path, "--provider", Problem, must_be_callable=False)

    def _note_origin(self, origin: str) -> None:
        for name in torch._C._dispatch_get_all_op_names():
            self._origins.setdefault(name, origin)

    def _load(self, library: str) -> None:
        with blamed_on(f"loading {library} into PyTorch {torch.__version__}", "", Problem):
            torch.ops.load_library(library)  # type: ignore[no-untyped-call]
        self._note_origin(library)

    def _load_ours(self, name: str) -> None:
        """Only when a case needs it, since it suits one release of PyTorch."""
        self._note_origin("a Python module")
        if name in self._origins or self._has_named_libraries:
            return
        if not Path(self._libraries[0]).exists() or (
            engine.TORCH_VERSION and not self.is_our_torch
        ):
            raise Problem(
                f"this opgate has no build of {name} for PyTorch {torch.__version__}; "
                "name yours with --provider, --import or --lib"
            )
        self._load(self._libraries[0])

    def resolve(
        self, path: str, what: str, problem: type[Problem] = Invalid, must_be_callable: bool = True
    ) -> Any:
        if path.startswith("torch.ops.opgate."):
            self._load_ours("opgate::" + path.split(".")[3])
        try:
            found = find(path)
        except LookupError as error:
            raise problem(f"{what} is {path!r}; {error}", "API_PARSE_FAIL") from error
        if must_be_callable and not callable(found):
            raise problem(f"{what} is {path!r}, which cannot be called", "API_PARSE_FAIL")
        return found

    def callee(self, function: str, api_name: str, provider: str) -> Callee:
        """`function` is a dotted path, or the dispatcher's name of a built-in operator."""
        has_backward = function.endswith(BACKWARD)
        name = provider or function.removesuffix(BACKWARD)
        if "::" in name:
            self._load_ours(name)
            if name not in self._origins:
                raise Problem(f"no file under test registers {name}: {', '.join(self._libraries)}")
            namespace, _, rest = name.partition("::")
            operator, _, overload = rest.partition(".")
            found = getattr(getattr(getattr(torch.ops, namespace), operator), overload or "default")
        else:
            found = self.resolve(
                name, "the provider" if provider else "api_name", Problem, must_be_callable=False
            )
        if isinstance(found, Mapping):
            name = f"{name}[{api_name!r}]"
            found = found.get(api_name)
        if not callable(found):
            raise Problem(f"{name} cannot be called")
        return Callee(found, f"{name} from {self._origin_of(found)}", has_backward, bool(provider))

    def is_pytorchs_own(self, function: Any, path: str) -> bool:
        """On the CPU. A module may have put its own in the place of a function or of a kernel."""
        replaced = set(getattr(torch.library, "_impls", ())) - self._kernels_of_pytorch
        if any(key.startswith("aten/") and key.endswith("/CPU") for key in replaced):
            return False
        if overloads := overloads_of(function):
            return all(self._origins.get(each.name()) == "PyTorch" for each in overloads)
        if inspect.isfunction(function):
            # A decorator of PyTorch's, such as torch.compile, may wrap anything.
            files = [
                each.__code__.co_filename
                for each in (function, inspect.unwrap(function))
                if inspect.isfunction(each)
            ]
            return path.startswith("torch.") and all(
                Path(each).is_relative_to(Path(torch.__file__).parent) for each in files
            )
        home = getattr(getattr(function, "__objclass__", function), "__module__", None) or path
        is_compiled = inspect.isbuiltin(function) or inspect.ismethoddescriptor(function)
        return is_compiled and home.partition(".")[0] == "torch"

    def _origin_of(self, function: Any) -> str:
        if overloads := overloads_of(function):
            self._note_origin("a Python module")
            return self._origins.get(overloads[0].name(), "PyTorch")
        module = inspect.getmodule(function.__self__ if inspect.ismethod(function) else function)
        if module is None or module.__name__.partition(".")[0] == "torch":
            return "PyTorch"
        return getattr(module, "__file__", None) or module.__name__


def is_interpreted() -> bool:
    """Whether Triton's kernels run in its interpreter."""
    return os.environ.get("TRITON_INTERPRET") == "1"
