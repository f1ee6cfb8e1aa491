"""A Protobuf schema's files as descriptors, in whichever form the registry gave them."""

import base64
import importlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from worker.events.registry.client import RegisteredSchema, need

_ROOT = "(the record's own schema)"
_INPUT = "twostack-schema.proto"
_META = "confluent/meta.proto"
_COMPILE_SECONDS = 60
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
# Serializers give no reference for these, and expect the reader to have them.
_KNOWN = re.compile(r"(google/(?:protobuf|type|api|rpc)|confluent|confluent/types?)/(\w+)\.proto")
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"'\n]+)["']""")
# Older registries write a map's entry out as a message. protoc refuses the option that says so, so
# a reserved name carries it through.
_ENTRY_OPTION = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_ENTRY_MARK = "twostack_map_entry"


def descriptors(registered: RegisteredSchema) -> list[Any]:
    """Each file after those that it imports, so the schema's own is the last."""
    files: dict[str, Any] = {}
    _add(_ROOT, {**registered.references, _ROOT: registered.text}, files)
    return list(files.values())


def file_of_messages(files: list[Any]) -> Any:
    """The file that message indexes count in: the schema's own, unless it only stands for one."""
    file, by_name = files[-1], {each.name: each for each in files}
    while not file.message_type and len(file.public_dependency) == 1:
        file = by_name[file.dependency[file.public_dependency[0]]]
    return file


def _add(name: str, texts: Mapping[str, str], files: dict[str, Any]) -> None:
    if name in files:
        return
    text = texts.get(name)
    if text is None:
        file = _known(name)
        if file is None:
            raise ValueError(f"it imports {name}, and has no reference to that file")
    elif _BASE64.fullmatch(text):
        file = FileDescriptorProto.FromString(base64.b64decode(text))
    else:
        if "(confluent." in text and _META not in _IMPORT.findall(text):
            text += f'\nimport "{_META}";'  # Confluent's parser knows its options without it
        for imported in _IMPORT.findall(text):
            # This finds imports in comments too. The compiler reports a real one that is missing.
            if imported != name and (imported in texts or _known(imported)):
                _add(imported, texts, files)
        file = _compile(_ENTRY_OPTION.sub(f'reserved "{_ENTRY_MARK}";', text), name, files.values())
        _place_map_entries(file.message_type)
    for imported in file.dependency:
        _add(imported, texts, files)
    file.name = name
    files[name] = file


def _place_map_entries(messages: Iterable[Any]) -> None:
    """As in Confluent's descriptors: an entry that the text writes out keeps its place, and one
    that protoc made from `map<>` goes after the messages that the text has."""
    for message in messages:
        message.nested_type.sort(key=lambda inner: inner.options.map_entry)
        _place_map_entries(message.nested_type)
        if _ENTRY_MARK in message.reserved_name:
            message.reserved_name.remove(_ENTRY_MARK)
            message.options.map_entry = True


def _known(name: str) -> Any:
    if not (match := _KNOWN.fullmatch(name)):
        return None
    packages = [match[1].replace("/", ".")]
    if name.startswith("confluent/"):
        # Its clients differ on the name of this folder.
        folders = ["confluent.type", "confluent.types"] if "/" in match[1] else packages
        packages = [f"confluent_kafka.schema_registry.{folder}" for folder in folders]
    for package in packages:
        with suppress(ModuleNotFoundError):
            module = importlib.import_module(f"{package}.{match[2]}_pb2")
            return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    return None


def _compile(text: str, name: str, imports: Iterable[Any]) -> Any:
    """In a process of its own, since protoc writes its errors to stderr."""
    need("grpc_tools", "PROTOBUF")
    try:
        scratch = tempfile.TemporaryDirectory()
    except OSError:
        raise ValueError("compiling .proto text needs a folder to write in: set TMPDIR") from None
    with scratch as folder:
        Path(folder, _INPUT).write_text(text, "utf-8")
        Path(folder, "imports").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
        options = ["--proto_path=.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled"]
        done = subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *options, _INPUT],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMPILE_SECONDS,
        )
        if done.returncode:
            lines = done.stderr.decode(errors="replace").replace(_INPUT, name).splitlines()
            errors = [line for line in lines if "warning" not in line.lower()]
            raise ValueError(f"protoc says: {' '.join(errors)}")
        return FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0]
