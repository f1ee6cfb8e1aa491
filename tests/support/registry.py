"""A small Schema Registry on loopback: the REST calls that serializers and the worker make."""

import base64
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Registry:
    """Use it as a context manager. It returns a schema as it was given, and checks nothing.

    Set `status` to fail every request with that HTTP status, and clear `answering` to hang them.
    `stop()` refuses connections, and `start()` comes back on the same port.
    """

    def __init__(self, login=None):
        self.login = login  # "user:password", to require basic auth
        self.status = None
        self.answering = threading.Event()
        self.answering.set()
        self.requests = []
        self.schemas = []  # a schema's id is its position, from 1
        self.subjects = {}  # to the ids of their versions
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
            schema, kind = base64.b64encode(schema.SerializeToString()).decode(), "PROTOBUF"
        text = schema if isinstance(schema, str) else json.dumps(schema)
        body = {"schema": text, "schemaType": kind, "references": list(references)}
        return b"\0" + self._register(subject, body).to_bytes(4)

    def _register(self, subject, body):
        entry = _entry(body)
        if entry not in self.schemas:
            self.schemas.append(entry)
        schema_id = self.schemas.index(entry) + 1
        if schema_id not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(schema_id)
        return schema_id

    def _version(self, subject, schema_id):
        version = self.subjects[subject].index(schema_id) + 1
        return {**self._schema(schema_id), "subject": subject, "version": version}

    def _schema(self, schema_id):
        return {**self.schemas[schema_id - 1], "id": schema_id}

    def answer(self, path, body):
        """A schema's GUID is its id as a 128-bit number."""
        if match := re.fullmatch(r"/schemas/(ids|guids)/([\w-]+)", path):
            schema_id = int(match[2]) if match[1] == "ids" else uuid.UUID(match[2]).int
            if 1 <= schema_id <= len(self.schemas):
                return 200, self._schema(schema_id)
            return _error(404, 40403)
        match = re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+|latest))?", path)
        if not match:
            return _error(404, 404)
        subject = unquote(match[1])
        if body and match[2]:
            return 200, self._version(subject, self._register(subject, body))
        ids = self.subjects.get(subject, [])
        if body:
            ids = [each for each in ids if self.schemas[each - 1] == _entry(body)]
        elif match[3] not in (None, "latest"):
            ids = ids[int(match[3]) - 1 : int(match[3])]
        return (200, self._version(subject, ids[-1])) if ids else _error(404, 40401)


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
            status, answer = registry.answer(urlsplit(self.path).path, body)
        payload = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_POST = do_GET

    def log_message(self, *_):
        pass
