"""Federated averaging in Flower, where the server learns only the mean. `docs/flower.md` is the manual."""

try:
    import flwr  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}\n  fix: pip install 'veilsum[flower]', on Python 3.11 or later") from error

from veilsum.flower._federation import Federation, new_key
from veilsum.flower._mod import SecureMod
from veilsum.flower._strategy import SecureFedAvg

__all__ = ["Federation", "SecureFedAvg", "SecureMod", "new_key"]
