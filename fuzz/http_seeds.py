"""First inputs for the target of `weft view`'s server: a browser's requests, and bad ones."""

from collections.abc import Iterator

HEADERS = "Host: 127.0.0.1:7070\r\nOrigin: http://127.0.0.1:7070\r\nConnection: keep-alive\r\n\r\n"
WINDOW = f"GET /0f/api/window?tracks=1%2C2&from=-0.5&to=1e9&pixels=800 HTTP/1.1\r\n{HEADERS}"
REQUESTS = [
    WINDOW * 2,
    f"GET /0f/api/search?filter=a%3Ab%3A+n+%3E+1&cursor=9.0&%0a=%ff HTTP/1.1\r\n{HEADERS}",
    "GET / HTTP/1.0\r\nhost:\t[::1]\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
    "GET / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
    "GET / HTTP/1.1\nHost: localhost\n\n",
    f"GET /{'a' * 16_384} HTTP/1.1\r\n{HEADERS}",
]


def from_browser() -> Iterator[tuple[str, bytes]]:
    return (("http", text.encode()) for text in REQUESTS)
