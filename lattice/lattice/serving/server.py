"""An application on a port, under uvicorn."""

import errno
import logging
import socket
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from lattice.errors import Hint, LatticeError
from lattice.serving.app import bearer_token
from lattice.serving.limits import TOKEN_VARIABLE

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    """Take the port. Connections wait there, unanswered, until `serve` is called."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = f"cannot listen on {host}, port {port}"
        code = getattr(error, "errno", None)
        if reason := {errno.EADDRINUSE: "in use", errno.EACCES: "not allowed"}.get(code or 0):
            hint = Hint("Choose another {port}, or 0 for any free one.", port=...)
            raise LatticeError(f"{cause}: the port is {reason}", hint) from None
        hint = Hint("Give an address with no port, as in {host}.", host="127.0.0.1")
        raise LatticeError(f"{cause}: that is not an address of this machine", hint) from None
    # asyncio sets this only on sockets that it made. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not ip_address(address[0]).is_loopback and not bearer_token():
        message = "Anyone who can reach %s can use this server. Set %s to require a token."
        log.warning(message, host, TOKEN_VARIABLE)
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Answer until SIGTERM or Ctrl-C, then finish the requests in flight and raise that signal."""
    host, port = listener.getsockname()[:2]
    log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    # There is no access log, since a client may put its text in the URL.
    config = uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
    uvicorn.Server(config).run([listener])
