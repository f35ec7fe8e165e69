"""Writes crates/crypto/sfss/tests/data/vectors-v1.json.

A second implementation of docs/cryptography.md and docs/formats.md, which shares no code with the
Rust one. Needs `pip install cryptography`.
"""

import hashlib
import json
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

OUTPUT = Path(__file__).parent.parent / "crates/crypto/sfss/tests/data/vectors-v1.json"
WORD = 2**64


def little(value: int, size: int) -> bytes:
    return value.to_bytes(size, "little")


class Hash:
    """H(x, w) and the masks F, under one tree's public AES key."""

    def __init__(self, task_digest: bytes, nonce: bytes, index: int) -> None:
        digest = hashlib.sha256(b"veilsum/sfss/v1/tree-key" + task_digest + nonce + little(index, 4))
        self.cipher = Cipher(algorithms.AES(digest.digest()[:16]), modes.ECB()).encryptor()

    def __call__(self, secret: int, tweak: int) -> int:
        return int.from_bytes(self.cipher.update(little(secret ^ tweak, 16)), "little") ^ secret

    def mask(self, seed: int, purpose: int, value: int, round_number: int) -> int:
        return self(self(seed, 2), purpose << 96 | value << 64 | round_number % WORD) % WORD


def enrolment(depth: int, lanes: list[int], point: int, first_round: int) -> dict[str, object]:
    label = f"{depth} {lanes} {point}".encode()
    task_digest = hashlib.sha256(label).digest()
    randomness = hashlib.shake_128(label).digest(48)
    index, value_index = depth % 3, depth % 2
    values = [0, 1, -1, 18531, 2**63 - 1, -(2**63)]

    nonce = randomness[:16]
    tree_hash = Hash(task_digest, nonce, index)
    roots = [int.from_bytes(randomness[at : at + 16], "little") & ~1 for at in (16, 32)]
    seeds, controls = roots, [0, 1]
    levels, flips, outputs, ciphertexts = b"", 0, b"", []
    for level in range(depth + 1):
        if level in lanes:
            pads = [tree_hash.mask(seed, 1, 0, 0) for seed in seeds]
            outputs += little((controls[0] - controls[1]) * (1 - pads[0] + pads[1]) % WORD, 8)
            gaps = [
                tree_hash.mask(seeds[0], 2, value_index, at) - tree_hash.mask(seeds[1], 2, value_index, at)
                for at in range(first_round, first_round + len(values) + 1)
            ]
            words = [(value - gaps[at] + gaps[at + 1]) % WORD for at, value in enumerate(values)]
            ciphertexts.append(b"".join(little(word, 8) for word in words).hex())
        if level == depth:
            break
        keep = point >> (depth - 1 - level) & 1
        children = [[tree_hash(seed, side) for side in (0, 1)] for seed in seeds]
        seed_fix = (children[0][1 - keep] ^ children[1][1 - keep]) & ~1
        control_fix = [(children[0][side] ^ children[1][side] ^ (side == keep)) & 1 for side in (0, 1)]
        levels += little(seed_fix | control_fix[0], 16)
        flips |= (control_fix[0] ^ control_fix[1]) << level
        seeds = [(children[party][keep] & ~1) ^ (controls[party] * seed_fix) for party in (0, 1)]
        controls = [(children[party][keep] & 1) ^ (controls[party] * control_fix[keep]) for party in (0, 1)]

    common = levels + little(flips, (depth + 7) // 8) + outputs
    return {
        "task_digest": task_digest.hex(),
        "tree_index": index,
        "depth": depth,
        "lanes": lanes,
        "point": f"{point:x}",
        "randomness": randomness.hex(),
        "keys": [(b"K\x01" + bytes([party]) + nonce + little(roots[party], 16) + common).hex() for party in (0, 1)],
        "value_index": value_index,
        "first_round": first_round,
        "values": values,
        "ciphertexts_by_lane": ciphertexts,
    }


def damaged(key: bytes) -> list[dict[str, str]]:
    """Bytes that must not decode as a key of the tree of depth 5."""

    def with_byte(position: int, byte: int) -> bytes:
        return key[:position] + bytes([byte]) + key[position + 1 :]

    cases = [
        (b"", "cut short"),
        (key[:35], "cut short"),
        (key[:-1], "cut short"),
        (key + b"\x00", "1 bytes follow"),
        (with_byte(0, ord("U")), "not a stream's key"),
        (with_byte(1, 0), "format version 0"),
        (with_byte(1, 2), "format version 2"),
        (with_byte(2, 2), "invalid role"),
        (with_byte(19, key[19] | 1), "invalid root seed"),
        (with_byte(len(key) - 9, key[-9] | 0x20), "invalid padding"),
    ]
    return [{"bytes": data.hex(), "error": error} for data, error in cases]


def main() -> None:
    valid = [
        enrolment(5, [5], 0b10110, 4748),
        enrolment(0, [0], 0, 0),
        enrolment(1, [1], 1, -3),
        enrolment(32, [32], 0xDEADBEEF, 85_000_000),
        enrolment(32, list(range(4, 33, 4)), 40_000, 1),
        enrolment(70, [0, 64, 70], 2**69 + 5, -(2**63)),
    ]
    keys = valid[0]["keys"]
    assert isinstance(keys, list)
    OUTPUT.write_text(json.dumps({"valid": valid, "damaged": damaged(bytes.fromhex(keys[0]))}, indent=1) + "\n")


if __name__ == "__main__":
    main()
