"""A small Schema Registry on loopback: the REST calls that serializers and the worker make."""

import base64
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class Registry:
    """Use it as a context manager. It checks nothing, and returns a schema as it was given.

    As in most of Confluent's releases, asking for a `format` is an HTTP 500 unless the schema is
    Protobuf. `serialized` maps .proto text to the descriptor that `format=serialized` then gives,
    or to an HTTP status. Other text comes as it is, as from Apicurio.

    Set `status` to fail every request with that HTTP status, and clear `answering` to hang them.
    `stop()` refuses connections, and `start()` comes back on the same port.
    A path that matches a pattern in `lacks` gets a bare 404, as from a registry without that call.
    A subject written :.name:subject is in a context, which has ids of its own.
    """

    def __init__(self, login=None):
        self.login = login  # "user:password", to require basic auth
        self.status = None
        self.answering = threading.Event()
        self.answering.set()
        self.requests = []
        self.schemas = []  # a schema's id is its position, from 1
        self.subjects = {}  # to the ids of their versions
        self.contexts = {"": self.schemas}
        self.lacks = []
        self.serialized = {}
        self.page = 1000  # of the list of schemas
        self.port = 0
        self._server = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.registry = self
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.answering.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def add(self, schema, kind="AVRO", subject="test", references=()):
        """Registers JSON, text or a FileDescriptorProto; returns the frame for its records."""
        if hasattr(schema, "SerializeToString"):
            schema, kind = _base64(schema), "PROTOBUF"
        text = schema if isinstance(schema, str) else json.dumps(schema)
        body = {"schema": text, "schemaType": kind, "references": list(references)}
        return b"\0" + self._register(subject, body).to_bytes(4)

    def _register(self, subject, body):
        entry = _entry(body)
        schemas = self.contexts.setdefault(_context(subject), [])
        if entry not in schemas:
            schemas.append(entry)
        schema_id = schemas.index(entry) + 1
        if schema_id not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(schema_id)
        return schema_id

    def _version(self, subject, schema_id):
        version = self.subjects[subject].index(schema_id) + 1
        context = _context(subject)
        guid = uuid.UUID(int=list(self.contexts).index(context) << 32 | schema_id)
        entry = self.contexts[context][schema_id - 1]
        return {**entry, "id": schema_id, "guid": str(guid), "subject": subject, "version": version}

    def _versions(self):
        subjects = list(self.subjects.items())
        return [self._version(subject, each) for subject, ids in subjects for each in ids]

    def _with_id(self, schema_id, subject):
        """As Confluent's does: in whichever context has it under `subject`, or else the default."""
        found = [each for each in self._versions() if each["id"] == schema_id]
        found.sort(key=lambda each: _context(each["subject"]))
        names = (each["subject"] for each in found)
        context = next((_context(n) for n in names if n == _context(n) + subject), "")
        return [each for each in found if _context(each["subject"]) == context]

    def answer(self, path, body, query):
        status, answer = self._unformatted(path, body, query)
        if not (query.get("format") and isinstance(answer, dict) and "schema" in answer):
            return status, answer
        given = self.serialized.get(answer["schema"]) if _is_protobuf(answer) else 500
        if isinstance(given, int):
            return _error(given, given)
        return status, answer if given is None else answer | {"schema": _base64(given)}

    def _unformatted(self, path, body, query):
        """In the default context, a schema's GUID is its id as a 128-bit number."""
        if any(re.fullmatch(pattern, path) for pattern in self.lacks):
            return _error(404, 404)
        if match := re.fullmatch(r"/schemas/guids/([\w-]+)", path):
            found = [each for each in self._versions() if each["guid"] == match[1]]
            return (200, found[0]) if found else _error(404, 40403)
        if match := re.fullmatch(r"/schemas/ids/(\d+)(/versions)?", path):
            found = self._with_id(int(match[1]), query.get("subject", ""))
            return (200, found if match[2] else found[0]) if found else _error(404, 40403)
        if path == "/schemas":
            everywhere = query.get("subjectPrefix") == ":*:"
            found = [v for v in self._versions() if everywhere or not _context(v["subject"])]
            return 200, found[int(query.get("offset", 0)) :][: self.page]
        if path == "/subjects":
            return 200, list(self.subjects)
        match = re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+|latest))?", path)
        if not match:
            return _error(404, 404)
        subject = unquote(match[1])
        if body and match[2]:
            return 200, self._version(subject, self._register(subject, body))
        ids = self.subjects.get(subject, [])
        if body:
            ids = [each for each in ids if self.schemas[each - 1] == _entry(body)]
        elif ids and not match[3]:
            return 200, list(range(1, len(ids) + 1))
        elif match[3] not in (None, "latest"):
            ids = ids[int(match[3]) - 1 : int(match[3])]
        return (200, self._version(subject, ids[-1])) if ids else _error(404, 40401)


def _base64(descriptor):
    return base64.b64encode(descriptor.SerializeToString()).decode()


def _is_protobuf(answer):
    return answer.get("schemaType") == "PROTOBUF"


def _context(subject):
    return subject[: subject.rfind(":") + 1]


def _entry(body):
    """Like the real registry, it leaves out the type when that is Avro."""
    entry = {name: body.get(name) for name in ("schema", "schemaType", "references")}
    return {name: value for name, value in entry.items() if value and value != "AVRO"}


def _error(status, code):
    return status, {"error_code": code, "message": f"error {code}"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server.registry
        length = int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(length)) if length else None
        registry.requests.append(self.path)
        registry.answering.wait()
        login = "Basic " + base64.b64encode((registry.login or "").encode()).decode()
        if registry.status:
            status, answer = _error(registry.status, registry.status)
        elif registry.login and self.headers.get("Authorization") != login:
            status, answer = _error(401, 401)
        else:
            url = urlsplit(self.path)
            status, answer = registry.answer(url.path, body, dict(parse_qsl(url.query)))
        payload = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_POST = do_GET

    def log_message(self, *_):
        pass
