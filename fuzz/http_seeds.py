"""First inputs for the target of `weft view`'s server: a browser's requests, and bad ones."""

from collections.abc import Iterator

REQUESTS = [
    "127.0.0.1:7070\ntracks=1,2\nfrom=-0.5\nto=1e9\npixels=800",
    "[::1]\nfilter=a:b: n > 1\ncursor=9.0\n\r=nan",
    "localhost:80@example.com\ntime=9223372036854775807",
]


def from_browser() -> Iterator[tuple[str, bytes]]:
    return (("http", text.encode()) for text in REQUESTS)
