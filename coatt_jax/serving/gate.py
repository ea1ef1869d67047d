"""What every request passes first, the size limit, and what every reply carries."""

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_MB = 32
MAX_UPLOAD_BYTES = MAX_UPLOAD_MB * 2**20
TOO_LARGE = f"The upload is larger than {MAX_UPLOAD_MB} MB. Shrink the photo."
# Room for the question and the form's own lines.
_MAX_BODY_BYTES = MAX_UPLOAD_BYTES + 2**16

_HEADERS = {
    # The browser then loads nothing from another host, and runs no script but the page's own.
    "Content-Security-Policy": "default-src 'self'; img-src data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Tomorrow this port may serve another model.
}


def refusal(_: Request, error: Exception) -> JSONResponse:
    if not isinstance(error, HTTPException):
        error = HTTPException(400, str(error))
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            unread = [{"type": "http.request", "body": await _read(request)}]
        except HTTPException as error:
            return await refusal(request, error)(scope, receive, send)
        except ClientDisconnect:
            return None

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        return await self._app(scope, replay, send_with_headers)


async def _read(request: Request) -> bytes:
    """The body. One that is too large is refused unread if it states its length."""
    if int(request.headers.get("content-length", 0)) > _MAX_BODY_BYTES:
        raise HTTPException(413, TOO_LARGE)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise HTTPException(413, TOO_LARGE)
    return bytes(body)
