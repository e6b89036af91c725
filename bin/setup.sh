# Sourced by the other scripts. Moves to the repository's root, puts Elixir on PATH, and either
# fetches the Hex packages or sets TENREC_NO_HEX=1.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools="${XDG_CACHE_HOME:-$HOME/.cache}/tenrec"

# File names and arguments are UTF-8 even where no locale is set.
export ELIXIR_ERL_OPTIONS="+fnu ${ELIXIR_ERL_OPTIONS:-}"

fail() {
  echo "$1" >&2
  exit 1
}

# conda_install FOLDER PACKAGE...: fails where there is no conda program.
conda_install() {
  local conda
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  [ -n "$conda" ] || return 1
  echo "Installing ${*:2} from conda-forge into $1" >&2
  "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$@" </dev/null >&2
}

has_elixir() {
  [[ $(elixir --short-version 2>/dev/null) =~ ^1\.([0-9]+)\. ]] && ((BASH_REMATCH[1] >= 18))
}

hex_answers() {
  curl --silent --fail --location --max-time 5 --output /dev/null \
    "${HEX_MIRROR:-https://repo.hex.pm}/packages/nx"
}

command -v cargo >/dev/null || fail "Tenrec needs cargo on PATH: see https://rustup.rs"

if ! has_elixir; then
  PATH="$tools/elixir/bin:$PATH"
  has_elixir || conda_install "$tools/elixir" "elixir>=1.18" ||
    fail "Tenrec needs Elixir 1.18 or later on PATH: see https://elixir-lang.org/install.html"
fi

if [ "${TENREC_NO_HEX:-0}" = 0 ]; then
  if hex_answers; then
    mix local.hex --force --if-missing
    mix local.rebar --force --if-missing
    mix deps.get </dev/null
  elif [ ! -d deps/nx ]; then
    echo "Hex does not answer, so TENREC_NO_HEX=1: Nx is used only if it is installed." >&2
    export TENREC_NO_HEX=1
  fi
fi
