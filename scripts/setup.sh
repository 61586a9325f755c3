# Sourced by the other scripts: sets `root`, puts .venv on the path and defines `install_group`.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PATH=$root/.venv/bin:$PATH

# Installs a dependency group of pyproject.toml into .venv, unless that has been done since it changed.
install_group() {
    local stamp=$root/.venv/installed-$1
    [ "$stamp" -nt "$root/pyproject.toml" ] && return
    [ -x "$root/.venv/bin/pip" ] || python3 -m venv "$root/.venv"
    python -m pip install --quiet 'pip>=25.1'
    python -m pip install --quiet --group "$root/pyproject.toml:$1"
    touch "$stamp"
}
