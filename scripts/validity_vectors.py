"""Writes crates/crypto/validity/tests/data/vectors-v1.json.

A second implementation of crates/crypto/validity/PROTOCOL.md, which shares no code with the Rust one. It plays the
device and both servers, and the servers see only what is sent to them. Needs `pip install cryptography`.
"""

import hashlib
import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

OUTPUT = Path(__file__).parent.parent / "crates/crypto/validity/tests/data/vectors-v1.json"
WORD = 2**64
PRIME = 2**127 - 1
LEADER, HELPER = ROLES = (0, 1)

Json = dict[str, object]
Place = tuple[int, int]
"""A node's depth and position."""


# Building blocks


def little(value: int, size: int) -> bytes:
    return value.to_bytes(size, "little")


def number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def pack_words(words: list[int]) -> bytes:
    return b"".join(little(word % WORD, 8) for word in words)


def pack_elements(elements: list[int]) -> bytes:
    return b"".join(little(value % PRIME, 16) for value in elements)


def xor(left: bytes, right: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(left, right, strict=True))


def digest(label: str, data: bytes) -> bytes:
    return hashlib.sha256(b"veilsum/validity/" + label.encode() + b"\x00" + data).digest()


def element(block: int) -> int:
    return block % 2**127 % PRIME


class Reader:
    def __init__(self, data: bytes) -> None:
        self.source = io.BytesIO(data)

    def take(self, size: int) -> bytes:
        data = self.source.read(size)
        assert len(data) == size, "cut short"
        return data

    def integer(self, size: int) -> int:
        return number(self.take(size))

    def element(self) -> int:
        value = self.integer(16)
        assert value < PRIME, "not an element"
        return value

    def rest(self) -> bytes:
        return self.source.read()


class Hash:
    """H(x, w) and the masks F, under one AES key."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self.cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def __call__(self, secret: int, tweak: int) -> int:
        return number(self.cipher.update(little(secret ^ tweak, 16))) ^ secret

    def mask(self, node: int, purpose: int, value: int = 0, round_number: int = 0, generation: int = 0) -> int:
        tweak = generation << 98 | purpose << 96 | value << 64 | round_number % WORD
        return self(self(node & ~1, 2), tweak) % WORD


class Stream:
    def __init__(self, source: bytes) -> None:
        self.hash = Hash(source[:16])
        self.start = number(source[16:])

    def __getitem__(self, index: int) -> int:
        return self.hash(self.start ^ index, 0)


# The scheme


@dataclass(frozen=True)
class Range:
    low: int
    high: int

    def weights(self) -> list[int]:
        width = self.high - self.low
        if width == 0:
            return [-WORD]
        top = width.bit_length() - 1
        return [*(2**index for index in range(top)), width - 2**top + 1, -WORD]

    def bits(self, value: int) -> list[int]:
        """All of a value's bits but the wrap."""
        assert self.low <= value <= self.high
        if self.low == self.high:
            return []
        top = (self.high - self.low).bit_length() - 1
        top_bit = int(value - self.low >= 2**top)
        left = value - self.low - top_bit * self.weights()[top]
        return [*(left >> index & 1 for index in range(top)), top_bit]

    def to_json(self) -> Json:
        return {"low": str(self.low), "high": str(self.high)}


@dataclass(frozen=True)
class Tree:
    lanes: list[int]
    heads: list[int]
    tail_bits: int
    last_tail: int

    @property
    def depth(self) -> int:
        return self.lanes[-1]

    def position(self, point: int, lane: int) -> int:
        return point >> (self.depth - lane)

    def spans(self, lane: int) -> list[range]:
        """A lane's declared positions, as one stretch for each head."""
        assert self.depth - lane <= self.tail_bits
        starts = [head << self.tail_bits for head in self.heads]
        return [range(self.position(start, lane), self.position(start + self.last_tail, lane) + 1) for start in starts]

    def is_declared(self, lane: int, position: int) -> bool:
        return lane in self.lanes and any(position in span for span in self.spans(lane))

    def declared(self, lane: int) -> list[int]:
        return [position for span in self.spans(lane) for position in span]

    def families(self, above: int, lane: int, visited: list[Place]) -> tuple[list[int], list[int]]:
        """The positions of a wide lane's parents and of its children."""
        parents = sorted({position >> (depth - above) for depth, position in visited if depth >= lane})
        step = lane - above
        under = [parent << step | branch for parent in parents for branch in range(2**step)]
        return parents, [position for position in under if self.is_declared(lane, position)]


@dataclass(frozen=True)
class Copy:
    bounds: Range
    value: int
    trees: dict[int, int]
    """For each tree, in the copy's order, the place of its first lane among a round's words."""


@dataclass(frozen=True)
class Measure:
    width: int
    copies: list[Copy]


@dataclass(frozen=True)
class Term:
    tree: int
    is_negative: bool
    shift: int
    bits: int

    def worth(self, position: int) -> int:
        size = (position >> self.shift) % (1 << self.bits)
        return -size if self.is_negative else size


@dataclass(frozen=True)
class Constraint:
    bounds: Range
    terms: list[Term]


@dataclass(frozen=True)
class Scheme:
    context: bytes
    full_lane_nodes: int
    trees: list[Tree]
    measures: list[Measure]
    constraints: list[Constraint]

    def full_lanes(self, index: int) -> list[int]:
        tree = self.trees[index]
        small = [lane for lane in tree.lanes[1:] if sum(map(len, tree.spans(lane))) <= self.full_lane_nodes]
        return [tree.lanes[0], *small]

    def checked_lanes(self, index: int, visited: list[Place]) -> list[tuple[int, int]]:
        """Each wide lane that a query checks, after the lane above it."""
        lanes = self.trees[index].lanes
        deepest = max(depth for depth, _ in visited)
        wide = range(len(self.full_lanes(index)), len(lanes))
        return [(lanes[at - 1], lanes[at]) for at in wide if lanes[at] <= deepest]


@dataclass(frozen=True)
class Run:
    measure: int
    generation: int
    first: int
    rounds: list[list[int]]
    """Each round's ciphertexts."""

    def ciphertexts(self) -> list[int]:
        return [word for words in self.rounds for word in words]


# Keys


@dataclass
class Key:
    """One server's key of one tree."""

    tree: Tree
    hash: Hash
    nonce: bytes
    root: int
    corrections: list[tuple[int, int]] = field(default_factory=list)
    lane_words: dict[int, int] = field(default_factory=dict)

    def node(self, depth: int, position: int) -> int:
        node = self.root
        for level in range(depth):
            side = position >> (depth - 1 - level) & 1
            node = self.hash(node & ~1, side) ^ (node & 1) * self.corrections[level][side]
        return node

    def indicator(self, lane: int, position: int) -> int:
        node = self.node(lane, position)
        return (self.hash.mask(node, 1) + (node & 1) * self.lane_words[lane]) % WORD

    def mask_step(self, lane: int, position: int, value: int, round_number: int, generation: int) -> int:
        """F(j) - F(j + 1)."""
        node = self.node(lane, position)
        now, then = (self.hash.mask(node, 2, value, at, generation) for at in (round_number, round_number + 1))
        return now - then

    def fingerprint(self, lane: int, position: int) -> bytes:
        data = self.hash.key + bytes([lane]) + little(position, 16) + little(self.node(lane, position), 16)
        return hashlib.sha256(b"\x00" + data).digest() + hashlib.sha256(b"\x01" + data).digest()

    def public_part(self) -> bytes:
        levels = b"".join(little(left, 16) + little(right, 16) for left, right in self.corrections)
        return self.hash.key + levels + pack_words(list(self.lane_words.values()))

    def encode(self) -> bytes:
        start = b"K\x01" + bytes([self.root & 1]) + self.nonce + little(self.root & ~1, 16)
        levels = b"".join(little(left, 16) for left, _ in self.corrections)
        flips = sum((left ^ right) << level for level, (left, right) in enumerate(self.corrections))
        return start + levels + little(flips, (self.tree.depth + 7) // 8) + pack_words(list(self.lane_words.values()))


def tree_hash(scheme: Scheme, index: int, nonce: bytes) -> Hash:
    return Hash(hashlib.sha256(b"veilsum/sfss/v1/tree-key" + scheme.context + nonce + little(index, 4)).digest()[:16])


def generate_keys(scheme: Scheme, index: int, point: int, randomness: bytes) -> list[Key]:
    tree, reader = scheme.trees[index], Reader(randomness)
    nonce = reader.take(16)
    prf = tree_hash(scheme, index, nonce)
    keys = [Key(tree, prf, nonce, reader.integer(16) & ~1 | role) for role in ROLES]
    for level in range(tree.depth + 1):
        nodes = [key.node(level, tree.position(point, level)) for key in keys]
        if level in tree.lanes:
            word = ((nodes[0] & 1) - (nodes[1] & 1)) * (1 - prf.mask(nodes[0], 1) + prf.mask(nodes[1], 1)) % WORD
            for key in keys:
                key.lane_words[level] = word
        if level < tree.depth:
            keep = tree.position(point, level + 1) & 1
            gaps = [prf(nodes[0] & ~1, side) ^ prf(nodes[1] & ~1, side) for side in (0, 1)]
            left, right = (gaps[1 - keep] & ~1 | (gaps[side] & 1) ^ (side == keep) for side in (0, 1))
            for key in keys:
                key.corrections.append((left, right))
    return keys


def decode_key(scheme: Scheme, index: int, role: int, data: bytes) -> Key:
    tree, reader = scheme.trees[index], Reader(data)
    assert reader.take(3) == b"K\x01" + bytes([role])
    nonce = reader.take(16)
    root = reader.integer(16) | role
    lefts = [reader.integer(16) for _ in range(tree.depth)]
    flips = reader.integer((tree.depth + 7) // 8)
    corrections = [(left, left ^ (flips >> level & 1)) for level, left in enumerate(lefts)]
    lane_words = {lane: reader.integer(8) for lane in tree.lanes}
    assert not reader.rest()
    return Key(tree, tree_hash(scheme, index, nonce), nonce, root, corrections, lane_words)


# The range proof


@dataclass
class Half:
    """One server's side of a range proof. The device plays both sides to make the proof."""

    role: int
    pads: Stream
    plain: list[int]
    vector: list[int]
    total: int
    transcript: bytes
    next_pad: int

    def step_pads(self) -> list[int]:
        return [element(self.pads[self.next_pad + at]) for at in (0, 1)]

    def halve(self, sent: list[int]) -> None:
        at_one, at_two = (
            value - pad if self.role == LEADER else -pad for value, pad in zip(sent, self.step_pads(), strict=True)
        )
        at_zero = self.total - at_one
        self.next_pad += 2
        self.transcript = digest("step", self.transcript + pack_elements(sent))
        z = element(number(self.transcript[:16]))
        self.vector = lines_at(self.vector, z)
        # Lagrange's formula on 0, 1 and 2. Both divisions are exact.
        self.total = (at_zero * ((z - 1) * (z - 2) // 2) - at_one * z * (z - 2) + at_two * (z * (z - 1) // 2)) % PRIME

    def check(self, links: bytes) -> bytes:
        return digest("check", self.transcript + links)

    def share(self, links: bytes) -> bytes:
        assert self.role == LEADER
        return self.check(links) + pack_elements([self.vector[0], self.total])

    def accepts(self, links: bytes, share: bytes) -> bool:
        assert self.role == HELPER
        reader = Reader(share)
        check, entry, total = reader.take(32), reader.element(), reader.element()
        return check == self.check(links) and entry * self.vector[0] % PRIME == (total + self.total) % PRIME


def lines_at(vector: list[int], z: int) -> list[int]:
    return [(start + z * (end - start)) % PRIME for start, end in zip(vector[::2], vector[1::2], strict=True)]


def pads_of(seed: bytes, statement: bytes) -> Stream:
    return Stream(digest("pads", seed + statement))


def begin(role: int, seed: bytes, statement: bytes, ranges: list[Range], reader: Reader) -> Half:
    """Reads the plain copies and the packed bits, and sets up the inner product."""
    pads = pads_of(seed, statement)
    count = sum(len(bounds.weights()) for bounds in ranges)
    words = [reader.integer(8) for _ in ranges]
    packed = reader.take((count + 7) // 8)
    assert number(packed) >> count == 0, "invalid padding"
    claim = digest("claim", statement + pack_words(words) + packed)
    factors = Stream(claim)

    plain: list[int] = []
    vector: list[int] = []
    total = 0
    for j, bounds in enumerate(ranges):
        factor, weights = element(factors[j]), bounds.weights()
        own = pads[2 * j + 1] ^ (number(packed) >> len(vector) if role == LEADER else 0)
        bits = [own >> i & 1 for i in range(len(weights))]
        weighted = [weight * bit for weight, bit in zip(weights, bits, strict=True)]
        if role == LEADER:
            plain.append((words[j] - pads[2 * j]) % WORD)
            vector += [2 * factor * entry % PRIME for entry in weighted]
            total -= factor * ((plain[j] - bounds.low) % WORD - sum(weighted))
        else:
            plain.append(-pads[2 * j] % WORD)
            vector += bits
            total += factor * (plain[j] + sum(weighted))

    blind = element(pads[2 * len(ranges)])
    vector += [blind, 0] if role == LEADER else [0, blind]
    vector += [0] * (2 ** (len(vector) - 1).bit_length() - len(vector))
    return Half(role, pads, plain, vector, total % PRIME, claim, 2 * len(ranges) + 1)


def prove(seeds: list[bytes], statement: bytes, ranges: list[Range], values: list[int]) -> bytes:
    leader_pads, helper_pads = (pads_of(seed, statement) for seed in seeds)
    words: list[int] = []
    sent_bits: list[int] = []
    for j, (bounds, value) in enumerate(zip(ranges, values, strict=True)):
        words.append((value + leader_pads[2 * j] - helper_pads[2 * j]) % WORD)
        y = (words[j] - leader_pads[2 * j] - bounds.low) % WORD
        x = -helper_pads[2 * j] % WORD
        bits = [*bounds.bits(value), int(y < x)]
        assert y - x == sum(weight * bit for weight, bit in zip(bounds.weights(), bits, strict=True))
        cover = leader_pads[2 * j + 1] ^ helper_pads[2 * j + 1]
        sent_bits += [bit ^ (cover >> i & 1) for i, bit in enumerate(bits)]
    packed = sum(bit << at for at, bit in enumerate(sent_bits))
    evidence = pack_words(words) + little(packed, (len(sent_bits) + 7) // 8)

    leader, helper = (begin(role, seeds[role], statement, ranges, Reader(evidence)) for role in ROLES)
    while len(leader.vector) > 1:
        sent = []
        for z, leader_pad, helper_pad in zip((1, 2), leader.step_pads(), helper.step_pads(), strict=True):
            products = (u * v for u, v in zip(lines_at(leader.vector, z), lines_at(helper.vector, z), strict=True))
            sent.append((sum(products) + leader_pad + helper_pad) % PRIME)
        evidence += pack_elements(sent)
        leader.halve(sent)
        helper.halve(sent)
    return evidence


def verify(role: int, seed: bytes, statement: bytes, ranges: list[Range], evidence: bytes) -> Half:
    reader = Reader(evidence)
    half = begin(role, seed, statement, ranges, reader)
    while len(half.vector) > 1:
        half.halve([reader.element(), reader.element()])
    assert not reader.rest()
    return half


# The parties


def commitment(role: int, seed: bytes, keys: list[Key]) -> bytes:
    return digest("commitment", bytes([role]) + seed + b"".join(little(key.root, 16) for key in keys))


def enrolment_digest(scheme: Scheme, keys: list[Key], fixes: bytes, commitments: list[bytes]) -> bytes:
    public_parts = b"".join(key.public_part() for key in keys)
    return digest("enrolment", scheme.context + public_parts + fixes + b"".join(commitments))


def upload_statement(enrolment: bytes, runs: list[Run]) -> bytes:
    data = enrolment
    for run in runs:
        data += little(run.measure, 2) + little(run.generation, 4) + little(run.first % WORD, 8)
        data += little(len(run.rounds), 4) + pack_words(run.ciphertexts())
    return digest("upload", data)


def upload_ranges(scheme: Scheme, runs: list[Run]) -> list[Range]:
    return [copy.bounds for run in runs for copy in scheme.measures[run.measure].copies for _ in run.rounds]


@dataclass(frozen=True)
class Readings:
    """A run in the clear."""

    measure: int
    generation: int
    first: int
    values: list[list[int]]
    """For each plain copy, its value in each round."""


@dataclass(frozen=True)
class Upload:
    runs: list[Run]
    values: list[int]
    evidence: bytes


class Device:
    def __init__(self, scheme: Scheme, points: list[int], randomness: Reader) -> None:
        assert all(tree.is_declared(tree.depth, point) for tree, point in zip(scheme.trees, points, strict=True))
        self.scheme = scheme
        self.points = points
        pairs = [generate_keys(scheme, index, point, randomness.take(48)) for index, point in enumerate(points)]
        self.keys = [[pair[role] for pair in pairs] for role in ROLES]
        self.seeds = [randomness.take(32) for _ in ROLES]

        fixes = b"".join(
            xor(*(key.fingerprint(lane, self.position(index, lane)) for key in pairs[index]))
            for index, tree in enumerate(scheme.trees)
            for lane in tree.lanes
        )
        commitments = [commitment(role, self.seeds[role], self.keys[role]) for role in ROLES]
        self.digest = enrolment_digest(scheme, self.keys[LEADER], fixes, commitments)
        values = [
            sum(term.worth(self.position(term.tree, scheme.full_lanes(term.tree)[-1])) for term in constraint.terms)
            for constraint in scheme.constraints
        ]
        ranges = [constraint.bounds for constraint in scheme.constraints]
        evidence = prove(self.seeds, digest("constraints", self.digest), ranges, values)
        self.supplements = [self.seeds[role] + commitments[1 - role] + fixes + evidence for role in ROLES]

    def position(self, index: int, lane: int) -> int:
        return self.scheme.trees[index].position(self.points[index], lane)

    def encrypt(self, readings: Readings) -> Run:
        measure = self.scheme.measures[readings.measure]
        rounds = []
        for round_number, values in enumerate(zip(*readings.values, strict=True), readings.first):
            words: dict[int, int] = {}
            for copy, value in zip(measure.copies, values, strict=True):
                for index, start in copy.trees.items():
                    for place, lane in enumerate(self.scheme.trees[index].lanes, start):
                        position = self.position(index, lane)
                        leader, helper = (
                            keys[index].mask_step(lane, position, copy.value, round_number, readings.generation)
                            for keys in self.keys
                        )
                        words[place] = (value - leader + helper) % WORD
            assert sorted(words) == list(range(measure.width))
            rounds.append([words[place] for place in range(measure.width)])
        return Run(readings.measure, readings.generation, readings.first, rounds)

    def upload(self, all_readings: list[Readings]) -> Upload:
        runs = [self.encrypt(readings) for readings in all_readings]
        values = [value for readings in all_readings for of_copy in readings.values for value in of_copy]
        evidence = prove(self.seeds, upload_statement(self.digest, runs), upload_ranges(self.scheme, runs), values)
        return Upload(runs, values, evidence)


class Server:
    def __init__(self, scheme: Scheme, role: int, keys: list[bytes], supplement: bytes) -> None:
        self.scheme = scheme
        self.role = role
        self.keys = [decode_key(scheme, index, role, key) for index, key in enumerate(keys)]
        reader = Reader(supplement)
        self.seed = reader.take(32)
        commitments = [reader.take(32)]
        commitments.insert(role, commitment(role, self.seed, self.keys))
        self.fixes = {(index, lane): reader.take(64) for index, tree in enumerate(scheme.trees) for lane in tree.lanes}
        self.evidence = reader.rest()
        self.digest = enrolment_digest(scheme, self.keys, b"".join(self.fixes.values()), commitments)

    def fingerprints(self, index: int, lane: int, positions: list[int]) -> bytes:
        key, fix = self.keys[index], self.fixes[index, lane]
        return b"".join(
            xor(key.fingerprint(lane, position), fix if key.node(lane, position) & 1 else bytes(64))
            for position in positions
        )

    def indicators(self, index: int, lane: int, positions: list[int]) -> int:
        return sum(self.keys[index].indicator(lane, position) for position in positions)

    def shares(self, index: int, lane: int, positions: list[int], run: Run, copy: Copy) -> list[int]:
        """For each round of a run, the sum of the shares at some nodes of one lane."""
        key = self.keys[index]
        place = copy.trees[index] + key.tree.lanes.index(lane)
        indicators = self.indicators(index, lane, positions)
        return [
            indicators * words[place]
            + sum(key.mask_step(lane, position, copy.value, round_number, run.generation) for position in positions)
            for round_number, words in enumerate(run.rounds, run.first)
        ]

    def check_enrolment(self) -> tuple[Half, bytes]:
        """This server's side of the proof, and its links."""
        scheme = self.scheme
        ranges = [constraint.bounds for constraint in scheme.constraints]
        half = verify(self.role, self.seed, digest("constraints", self.digest), ranges, self.evidence)
        links = b""
        for index, tree in enumerate(scheme.trees):
            for lane in scheme.full_lanes(index):
                links += self.fingerprints(index, lane, tree.declared(lane))
                links += pack_words([self.indicators(index, lane, tree.declared(lane)) - (self.role == LEADER)])
        for constraint, plain in zip(scheme.constraints, half.plain, strict=True):
            total = 0
            for term in constraint.terms:
                key, lane = self.keys[term.tree], scheme.full_lanes(term.tree)[-1]
                total += sum(term.worth(at) * key.indicator(lane, at) for at in key.tree.declared(lane))
            links += pack_words([total - plain])
        return half, links

    def check_upload(self, runs: list[Run], evidence: bytes) -> tuple[Half, bytes]:
        """This server's side of the proof, and its links."""
        scheme = self.scheme
        half = verify(self.role, self.seed, upload_statement(self.digest, runs), upload_ranges(scheme, runs), evidence)
        plain_words = iter(half.plain)
        links = []
        for run in runs:
            for copy in scheme.measures[run.measure].copies:
                plain = [next(plain_words) for _ in run.rounds]
                for index in copy.trees:
                    for lane in scheme.full_lanes(index):
                        shares = self.shares(index, lane, scheme.trees[index].declared(lane), run, copy)
                        links += [share - word for share, word in zip(shares, plain, strict=True)]
        return half, pack_words(links)

    def key_digest(self, trees: range, visited: list[Place]) -> bytes:
        data = b""
        for index in trees:
            for above, lane in self.scheme.checked_lanes(index, visited):
                parents, children = self.scheme.trees[index].families(above, lane, visited)
                data += self.fingerprints(index, lane, children)
                data += pack_words([self.indicators(index, above, parents) - self.indicators(index, lane, children)])
        return digest("wide", data)

    def residues(self, index: int, visited: list[Place], run: Run, copy: Copy) -> list[int]:
        words = []
        for above, lane in self.scheme.checked_lanes(index, visited):
            parents, children = self.scheme.trees[index].families(above, lane, visited)
            over = sum(self.shares(index, above, parents, run, copy))
            under = sum(self.shares(index, lane, children, run, copy))
            words.append((over - under) % WORD)
        return words


# The vectors


@dataclass(frozen=True)
class Query:
    trees: range
    visited: list[Place]


@dataclass(frozen=True)
class Case:
    name: str
    full_lane_nodes: int
    trees: list[Tree]
    points: list[int]
    measures: list[Measure]
    constraints: list[Constraint]
    uploads: list[list[Readings]]
    queries: list[Query]


def decimals(values: list[int]) -> list[str]:
    return [str(value) for value in values]


def accepted_share(checks: list[tuple[Half, bytes]]) -> str:
    (leader, leader_links), (helper, helper_links) = checks
    share = leader.share(leader_links)
    assert helper.accepts(helper_links, share), "refused"
    return share.hex()


def upload_json(servers: list[Server], upload: Upload) -> Json:
    return {
        "runs": [
            {
                "measure": run.measure,
                "generation": run.generation,
                "first": run.first,
                "ciphertexts": decimals(run.ciphertexts()),
            }
            for run in upload.runs
        ],
        "values": decimals(upload.values),
        "evidence": upload.evidence.hex(),
        "share": accepted_share([server.check_upload(upload.runs, upload.evidence) for server in servers]),
    }


def query_json(scheme: Scheme, servers: list[Server], uploads: list[Upload], query: Query) -> Json:
    tree = scheme.trees[query.trees.start]
    assert all(scheme.trees[index] == tree for index in query.trees)
    assert all(tree.is_declared(depth, position) for depth, position in query.visited)
    key_digest, helper_digest = (server.key_digest(query.trees, query.visited) for server in servers)
    assert key_digest == helper_digest, "the key digests differ"

    residues = []
    runs = [(at, run_at, run) for at, upload in enumerate(uploads) for run_at, run in enumerate(upload.runs)]
    for index in query.trees:
        for at, run_at, run in runs:
            for copy_at, copy in enumerate(scheme.measures[run.measure].copies):
                if index not in copy.trees:
                    continue
                words, helper_words = (server.residues(index, query.visited, run, copy) for server in servers)
                assert words == helper_words, "the residues differ"
                residues.append({"tree": index, "upload": at, "run": run_at, "copy": copy_at, "words": decimals(words)})
    return {
        "trees": [query.trees.start, query.trees.stop],
        "visited": [[depth, str(position)] for depth, position in query.visited],
        "key_digest": key_digest.hex(),
        "residues": residues,
    }


def case_json(case: Case) -> Json:
    randomness = Reader(hashlib.shake_128(case.name.encode()).digest(1024))
    scheme = Scheme(randomness.take(32), case.full_lane_nodes, case.trees, case.measures, case.constraints)
    device = Device(scheme, case.points, randomness)
    keys = [[key.encode() for key in device.keys[role]] for role in ROLES]
    servers = [Server(scheme, role, keys[role], device.supplements[role]) for role in ROLES]
    uploads = [device.upload(readings) for readings in case.uploads]
    return {
        "name": case.name,
        "context": scheme.context.hex(),
        "full_lane_nodes": scheme.full_lane_nodes,
        "trees": [
            {
                "depth": tree.depth,
                "lanes": tree.lanes,
                "heads": decimals(tree.heads),
                "tail_bits": tree.tail_bits,
                "last_tail": tree.last_tail,
                "point": str(case.points[index]),
                "keys": [keys[role][index].hex() for role in ROLES],
            }
            for index, tree in enumerate(scheme.trees)
        ],
        "measures": [
            {
                "width": measure.width,
                "copies": [
                    {**copy.bounds.to_json(), "value": copy.value, "trees": list(copy.trees.items())}
                    for copy in measure.copies
                ],
            }
            for measure in scheme.measures
        ],
        "constraints": [
            {**constraint.bounds.to_json(), "terms": [asdict(term) for term in constraint.terms]}
            for constraint in scheme.constraints
        ],
        "seeds": [seed.hex() for seed in device.seeds],
        "supplements": [supplement.hex() for supplement in device.supplements],
        "enrolment_share": accepted_share([server.check_enrolment() for server in servers]),
        "uploads": [upload_json(servers, upload) for upload in uploads],
        "queries": [query_json(scheme, servers, uploads, query) for query in case.queries],
    }


LABELLED = Tree(lanes=[5, 7, 9, 11], heads=[1, 2, 6], tail_bits=8, last_tail=200)
"""Its lanes have 12, 39, 153 and 603 declared nodes."""
FAR_HEAD = 2**65 + 2**63 + 5

CASES = [
    Case(
        name="a tree of depth 0",
        full_lane_nodes=4096,
        trees=[Tree(lanes=[0], heads=[0], tail_bits=0, last_tail=0)],
        points=[0],
        measures=[Measure(1, [Copy(Range(0, 1), 0, {0: 0})])],
        constraints=[],
        # With the blinds, these fill vectors of 4 and of 8 entries exactly.
        uploads=[[Readings(0, 0, 0, [[1]])], [Readings(0, 0, 1, [[0, 1, 0]])]],
        queries=[Query(range(1), [(0, 0)])],
    ),
    Case(
        name="a plain tree with 16-bit readings",
        full_lane_nodes=4096,
        trees=[Tree(lanes=[5], heads=[0, 1, 2], tail_bits=3, last_tail=5)],
        points=[0b10_011],
        measures=[Measure(1, [Copy(Range(0, 65_535), 0, {0: 0})])],
        constraints=[],
        uploads=[
            [Readings(0, 0, 950_000, [[18_531]])],
            [Readings(0, 0, 950_001, [[0, 65_535, 32_767, 32_768, *(at * 40_503 % 65_536 for at in range(1, 45))]])],
        ],
        queries=[Query(range(1), [(5, 3), (5, 19)])],
    ),
    Case(
        name="ranges",
        full_lane_nodes=4096,
        trees=[Tree(lanes=[2], heads=[0, 2, 3], tail_bits=0, last_tail=0)],
        points=[2],
        measures=[
            Measure(2, [Copy(Range(7, 7), 0, {0: 0}), Copy(Range(-1, 0), 1, {0: 1})]),
            Measure(1, [Copy(Range(-(2**62), 2**62), 2, {0: 0})]),
            Measure(2, [Copy(Range(-300, -45), 3, {0: 1}), Copy(Range(10, 1010), 4, {0: 0})]),
        ],
        constraints=[],
        uploads=[
            [Readings(0, 0, 0, [[7, 7], [-1, 0]])],
            # Only a range as wide as this one has a fair chance to set the wrap.
            [Readings(1, 0, -4, [[-(2**62), 2**62, 0, -1, 2**62 - 1, 2**62, 2**62, 2**62]])],
            [
                Readings(2, 0, 100, [[-300, -45, -173, -172], [10, 1010, 521, 522]]),
                Readings(0, 1, 1, [[7], [-1]]),
                Readings(2, 2**30 - 1, 101, [[-46], [1009]]),
                Readings(1, 1024, 2**40, [[2**62]]),
            ],
        ],
        queries=[],
    ),
    Case(
        name="several trees, with wide lanes and constraints",
        # The second lane of trees 0 and 1 has exactly this many nodes, and that of tree 2 one more.
        full_lane_nodes=39,
        trees=[
            LABELLED,
            LABELLED,
            Tree(lanes=[4, 7], heads=[0, 3, 9, 10, 15], tail_bits=3, last_tail=7),
            Tree(lanes=[6], heads=[0], tail_bits=6, last_tail=49),
        ],
        points=[2 << 8 | 200, 6 << 8 | 77, 9 << 3 | 5, 41],
        measures=[
            Measure(
                11,
                [
                    Copy(Range(-500, 12_000), 0, {0: 0, 2: 8, 3: 10}),
                    Copy(Range(0, 36_000), 0, {1: 4}),
                ],
            ),
            Measure(8, [Copy(Range(0, 1), 5, {1: 0, 0: 4})]),
        ],
        constraints=[
            # The values are 12 - 4, 2 + 6 - 9 + 1, -41 + 2 + 44 and -41.
            Constraint(Range(0, 12), [Term(0, False, 0, 4), Term(1, True, 0, 4)]),
            Constraint(
                Range(0, 0), [Term(0, False, 4, 3), Term(1, False, 4, 3), Term(2, True, 0, 4), Term(3, False, 3, 2)]
            ),
            Constraint(Range(-20, 5), [Term(3, True, 0, 6), Term(2, False, 2, 2), Term(0, False, 0, 7)]),
            Constraint(Range(-49, -41), [Term(3, True, 0, 6)]),
        ],
        uploads=[
            [Readings(0, 0, -1, [[-500, 12_000], [36_000, 1234]]), Readings(1, 0, 7, [[1, 0]])],
            [Readings(0, 3, 0, [[11_999], [0]])],
        ],
        queries=[
            # The last declared point under head 2, and the tails of at least 77 under head 6.
            Query(
                range(2),
                [(11, 712), (11, 1613), (11, 1614), (11, 1615), (7, 101), (7, 102), (7, 103), (5, 26), (5, 27)],
            ),
            Query(range(1, 2), [(9, 64), (9, 114), (7, 32), (9, 403)]),
            Query(range(1), [(9, 70), (11, 456), (9, 178), (11, 1536)]),
            Query(range(2, 3), [(7, 2), (4, 3), (7, 77), (7, 127)]),
        ],
    ),
    Case(
        name="a deep tree whose first lane is its only full one",
        full_lane_nodes=2,
        trees=[Tree(lanes=[66, 70, 74, 78], heads=[3, 2**53 + 1, FAR_HEAD], tail_bits=12, last_tail=3000)],
        points=[FAR_HEAD << 12 | 2999],
        measures=[Measure(8, [Copy(Range(0, 1000), 0, {0: 0}), Copy(Range(0, 1_000_000), 1, {0: 4})])],
        constraints=[
            Constraint(Range(2, 3), [Term(0, False, 63, 2), Term(0, False, 64, 2), Term(0, True, 2, 1)]),
            Constraint(Range(0, 2**62), [Term(0, False, 4, 62), Term(0, True, 0, 60)]),
        ],
        uploads=[[Readings(0, 2, 85_000_000, [[999, 0, 1000], [998_001, 0, 1_000_000]])]],
        queries=[
            Query(
                range(1),
                [(70, 3 << 4 | 11), (66, 2**53 + 1), (74, FAR_HEAD << 8 | 17), (78, FAR_HEAD << 12 | 3000)],
            ),
            Query(range(1), [(74, 3 << 8 | 187)]),
        ],
    ),
]


def main() -> None:
    OUTPUT.parent.mkdir(parents=True, exist_ok=True)
    OUTPUT.write_text(json.dumps({"cases": [case_json(case) for case in CASES]}, indent=1) + "\n")


if __name__ == "__main__":
    main()
