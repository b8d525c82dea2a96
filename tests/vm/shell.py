"""What every script in a guest can use."""

from pathlib import Path


def prelude(programs: Path) -> str:
    return f"""
set -e
PATH={programs}:$PATH
T=/sys/kernel/tracing
until_true() {{
    local limit=$((SECONDS + 120))
    until eval "$1"; do ((SECONDS < limit)); sleep 0.1; done
}}
# Records in the background until `finish`. Sets $recorder, and returns once events flow.
begin() {{
    rm -f ready done
    weft record "$@" -- sh -c 'echo $$ > ready; until [ -e done ]; do sleep 0.1; done' &
    recorder=$!
    until_true '[ -s ready ]'
}}
finish() {{ touch done; wait $recorder; }}
"""
