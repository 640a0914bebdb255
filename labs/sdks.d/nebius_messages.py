"""Holds REST exchanges to the protocol buffers in Nebius's SDK.

The argument is a JSON file of exchanges, each with `method`, `path`, `query`, `body`, `status` and
`reply`. Prints a line for each fault, and then the names of the gRPC methods that were called.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from nebius.api.nebius.common import v1 as common

# The services whose name is not their collection's in the singular.
SERVICES = {"calculator": "Calculator", "resource-advice": "ResourceAdvice"}
BY_VERB = {"GET": "List", "POST": "Create", "PATCH": "Update"}
BY_VERB_WITH_ID = {"GET": "Get", "DELETE": "Delete"}


def camel(words: str) -> str:
    return words.title().replace("-", "")


def method_of(verb: str, path: str) -> tuple[Any, dict[str, str]]:
    """The descriptor of a call's gRPC method, and the fields that its path gives."""
    package, version, collection, *rest = path.strip("/").split("/")
    module = importlib.import_module(f"nebius.api.nebius.{package}.{version}")
    name = SERVICES.get(collection) or camel(collection.removesuffix("s"))
    methods = getattr(module, f"{name}ServiceClient").get_descriptor().methods_by_name
    if rest == ["operations"]:
        return common.OperationServiceClient.get_descriptor().methods_by_name["List"], {}
    if not rest:
        return methods[BY_VERB[verb]], {}
    if verb == "POST":
        return methods[camel(rest[0])], {}
    return methods[BY_VERB_WITH_ID[verb]], {"id": rest[0]}


def parse(name: str, fields: Any) -> Any:
    """Refuses an unknown field or enum value, a wrong type, and two members of one `oneof`."""
    return common.REGISTRY.message_class(name).from_json(json.dumps(fields))


def check(exchange: dict[str, Any]) -> str:
    method, in_path = method_of(exchange["method"], exchange["path"])
    parse(method.input_type.full_name, {**in_path, **exchange["query"], **(exchange["body"] or {})})
    name = method.output_type.full_name if exchange["status"] == 200 else "google.rpc.Status"
    if json.loads(parse(name, exchange["reply"]).to_json()) != exchange["reply"]:
        raise ValueError("the reply is not as protobuf writes it")
    return f"{method.containing_service.name.removesuffix('Service')}.{method.name}"


def main() -> None:
    faults, called = set(), set()
    for exchange in json.loads(Path(sys.argv[1]).read_text()):
        try:
            called.add(check(exchange))
        except Exception as error:  # noqa: BLE001 (each is printed as a fault)
            words = " ".join(str(error).split())[:300]
            faults.add(f"{exchange['method']} {exchange['path']}: {words}")
    print(*sorted(faults), " ".join(sorted(called)), sep="\n")


main()
