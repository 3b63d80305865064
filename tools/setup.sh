#!/bin/bash
# Installs what is missing, builds graphrun, and runs an example model.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly graphrun=build/release/bin/graphrun

# The doctor knows which wheels fit this driver and GPU, and names none where there is no GPU or nothing to mend.
wheels_wanted() {
  { $graphrun doctor --json || true; } | python3 -c '
import json, shlex, sys
remedies = [problem["remedy"] for problem in json.load(sys.stdin)["problems"]]
for line in filter(lambda remedy: remedy.startswith("Run: pip install "), remedies):
    print(*(word for word in shlex.split(line)[3:] if not word.startswith("-")), sep="\n")'
}

# They get an environment of their own, which graphrun searches, so that none of the user's is changed.
install_wheels() {
  local folder=$HOME/.local/share/graphrun
  echo "Installing $* in $folder" >&2
  python3 -m venv "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check --upgrade "$@"
}

tools/install_packages.sh tools/packages.txt
cmake --preset release --log-level=WARNING
cmake --build --preset release --target graphrun example_model

mapfile -t wheels < <(wheels_wanted)
((${#wheels[@]} == 0)) || install_wheels "${wheels[@]}"

echo
echo "Right triangles with legs 3 and 4, and 5 and 12:"
set -x
$graphrun build/release/pythagoras.fb --input 'legs=[[3,4],[5,12]]'
