"""What every script in a guest can use."""

from pathlib import Path


def prelude(programs: Path) -> str:
    return f"""
set -e
PATH={programs}:$PATH
T=/sys/kernel/tracing
until_true() {{
    local limit=$((SECONDS + 300))
    until eval "$1"; do ((SECONDS < limit)); sleep 0.1; done
}}
# Records in the background until `finish`. Sets $recorder, and returns once events flow.
begin() {{
    rm -f ready done
    mkfifo done
    weft record "$@" -- sh -c 'echo $$ > ready; read word < done' &
    recorder=$!
    until_true '[ -s ready ] || ! kill -0 $recorder'
    [ -s ready ]
}}
finish() {{ echo > done; wait $recorder; }}
# A signal takes effect later, and in each thread at its own time.
pause_recorder() {{
    kill -STOP $recorder
    until_true "! grep -q '^State:.[^T]' /proc/$recorder/task/*/status"
}}
# Returns once CPU 0 has no more seeks in the kernel than fit a page.
until_drained() {{
    until_true 'grep -Eq "^entries: .?.$" $T/instances/*.events/per_cpu/cpu0/stats'
}}
"""
