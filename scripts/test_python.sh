#!/usr/bin/env bash
# Builds the Python package, installs it in target/python, and runs its tests. Arguments go to pytest.
# Needs a JDK 17, Maven, psql and Chromium.
set -euo pipefail
cd "$(dirname "$0")/.."

python3 -m venv target/python
source target/python/bin/activate
pip install --quiet --requirement scripts/requirements.txt
rm -rf target/wheels
MATURIN_PEP517_ARGS="--profile dev --strip" pip wheel --quiet --no-deps --no-build-isolation --wheel-dir target/wheels .
pip install --quiet --no-deps --force-reinstall target/wheels/*.whl
# This builds the command as `cargo test` does, so that neither builds it again.
cargo test --quiet --locked --no-run
pytest "$@"
[ $# -gt 0 ] || cargo test --quiet --locked --tests on_spark -- --ignored
[ $# -eq 0 ] || exit 0

# Flower's pins of cryptography, Starlette and Uvicorn clash with those above, so it has an environment of its own.
export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1
flower=target/python-flower/bin/python
python3 -m venv target/python-flower
"$flower" -m pip install --quiet --requirement scripts/requirements-flower.txt
"$flower" -m pip install --quiet --no-deps --force-reinstall target/wheels/*.whl
"$flower" -m pytest -o pythonpath=scripts bindings/python/flower_tests
mypy --python-executable "$flower" --cache-dir target/mypy-flower bindings/python/veilsum/flower scripts/*flower*.py
