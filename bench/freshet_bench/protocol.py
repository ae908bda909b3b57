"""As much of Snowflake's HTTP protocol as the benchmarks need."""

import json
import uuid
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from .engines import Engine, EngineStoppedError, Rows, StatementError, excerpt

PASSWORD = "benchmark"
# The server picks the format of a SELECT's rows by the name of the driver.
DRIVERS = {"json": "JavaScript", "arrow": "PythonConnector"}
STILL_RUNNING = "333333"
TOKEN_EXPIRED = "390112"
# The server holds a request for 30 seconds at most.
TIMEOUT_SECONDS = 120


class Connection:
    """One socket, kept alive. Nothing is sent twice, so that no failure is hidden."""

    def __init__(self, url: str) -> None:
        self._http = HTTPConnection(urlsplit(url).netloc, timeout=TIMEOUT_SECONDS)

    def request(self, url: str, headers: Mapping[str, str], body: bytes | None = None) -> bytes:
        """A POST if there is a body, and otherwise a GET. The URL's host is ignored."""
        target = urlsplit(url)._replace(scheme="", netloc="").geturl()
        try:
            self._http.request("GET" if body is None else "POST", target, body, headers)
            response = self._http.getresponse()
            content = response.read()
        except (OSError, HTTPException) as error:
            raise EngineStoppedError(f"no answer to {target}: {error!r}") from error
        if response.status != HTTPStatus.OK:
            raise StatementError(f"HTTP status {response.status} for {target}")
        return content

    def close(self) -> None:
        self._http.close()


class Session(Engine):
    """Signed in as ADMIN, on a connection of its own."""

    def __init__(self, url: str, result_format: str = "json") -> None:
        self._connection = Connection(url)
        login = {
            "CLIENT_APP_ID": DRIVERS[result_format],
            "ACCOUNT_NAME": "bench",
            "LOGIN_NAME": "ADMIN",
            "PASSWORD": PASSWORD,
        }
        reply = self._send("/session/v1/login-request", "None", {"data": login})
        tokens = _data(reply, "sign-in")
        self._token: str = tokens["token"]
        self._master_token: str = tokens["masterToken"]

    def execute(self, sql: str) -> dict[str, Any]:
        """The reply's `data`, which holds the first rows and lists the chunks with the rest."""
        reply = self._call(f"/queries/v1/query-request?requestId={uuid.uuid4()}", {"sqlText": sql})
        while reply["code"] == STILL_RUNNING:
            reply = self._call(reply["data"]["getResultUrl"])
        return _data(reply, sql)

    def query(self, sql: str) -> Rows:
        """For sessions that get JSON. Every cell is a string or None."""
        result = self.execute(sql)
        rows: list[list[object]] = result["rowset"]
        for chunk in result.get("chunks", []):
            content = self._connection.request(chunk["url"], result["chunkHeaders"])
            rows += json.loads(b"[%b]" % content)
        return rows

    def integers(self, sql: str) -> list[tuple[int, ...]]:
        return [tuple(int(str(cell)) for cell in row) for row in self.query(sql)]

    def close(self) -> None:
        # Ending the session frees its locks at once. Hanging up would leave others waiting.
        try:
            self._send("/session?delete=true", self._token, {})
        except (StatementError, EngineStoppedError):
            pass  # Whatever broke the session is the error worth reporting.
        finally:
            self._connection.close()

    def _call(self, path: str, body: object = None) -> dict[str, Any]:
        reply = self._send(path, self._token, body)
        if reply["code"] != TOKEN_EXPIRED:
            return reply
        renewal = {"oldSessionToken": self._token, "requestType": "RENEW"}
        tokens = _data(self._send("/session/token-request", self._master_token, renewal), "renewal")
        self._token, self._master_token = tokens["sessionToken"], tokens["masterToken"]
        return self._send(path, self._token, body)

    def _send(self, path: str, token: str, body: object) -> dict[str, Any]:
        headers = {
            "Authorization": f'Snowflake Token="{token}"',
            "Content-Type": "application/json",
        }
        content = None if body is None else json.dumps(body).encode()
        reply: dict[str, Any] = json.loads(self._connection.request(path, headers, content))
        return reply


def _data(reply: Mapping[str, Any], request: str) -> dict[str, Any]:
    if not reply["success"]:
        raise StatementError(f"{reply['message']} (in: {excerpt(request)})")
    data: dict[str, Any] = reply["data"]
    return data
