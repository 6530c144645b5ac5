"""A small HTTP server that answers as a test tells it to: a proxy, or a service in trouble."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@contextlib.contextmanager
def stand_in(answer, tls=None):
    """Yields its URL. `answer` takes an httpx.Request; its reply is a Response, or None to hang up.

    The request's extensions say which client "port" it came from, and can "write" bytes ahead of
    the reply. `tls` is the server's SSL context.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            request = httpx.Request(
                self.command,
                self.path,
                headers=self.headers.items(),
                content=self.rfile.read(int(self.headers.get("content-length", 0))),
                extensions={"port": self.client_address[1], "write": self.wfile.write},
            )
            reply = answer(request)
            self.close_connection = reply is None
            if reply is not None:
                with contextlib.suppress(ConnectionError):
                    self.send(reply)

        def do_GET(self):
            self.do_POST()

        def send(self, reply):
            self.send_response_only(reply.status_code)
            for name, value in (
                {"content-length": len(reply.content)} | dict(reply.headers)
            ).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()


def forwarded(request, server, prefix=""):
    """The reply of `server`, as a proxy that strips `prefix` would get it."""
    if not request.url.path.startswith(f"{prefix}/"):
        return httpx.Response(404)
    return server.request(
        request.method,
        request.url.raw_path.decode().removeprefix(prefix),
        headers=dict(request.headers) | {"accept-encoding": "identity"},
        content=request.content,
    )
