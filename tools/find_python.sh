#!/usr/bin/env bash
# Print the path of an interpreter with the version in .python-version.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(cat .python-version)

print_if_version_matches() {
  "$1" -c 'import sys
if "%d.%d" % sys.version_info[:2] != sys.argv[1]:
    sys.exit(1)
print(sys.executable)' "$version" 2>/dev/null
}

# A version manager's shim can fail and hide a working interpreter later on PATH.
while IFS= read -r candidate; do
  print_if_version_matches "$candidate" && exit
done < <(type -ap "python$version" python3 python)

if command -v uv >/dev/null; then
  uv python find --system "$version" 2>/dev/null && exit
  uv python install "$version" >&2 && exec uv python find --system "$version"
fi

echo "Python $version is required and was not found. Install it, then rerun make:" >&2
echo "  pipx run uv python install $version" >&2
exit 1
