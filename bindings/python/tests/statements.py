"""Random statements over fleet.py's tables, of every kind that the SQL around the core takes."""

import random

# Each join, with the keys, conditions and factors that it brings.
JOINS = [
    ("{kind} JOIN prices p ON p.tariff = r.tariff", ["price", "p.tariff"], ["price > 0.12"], ["price"]),
    ("{kind} JOIN weather w ON w.day = time::date", ["temp // 5", "temp IS NULL"], ["temp < 9"], ["abs(temp - 5)"]),
    ("{kind} JOIN hourly h ON h.tariff = r.tariff AND h.hour = hour(time)", ["rate"], ["rate < 1"], ["rate"]),
    ("ASOF {kind} JOIN caps ON time >= since", ["cap"], ["cap >= occupants"], ["cap"]),
    ("{kind} JOIN bands ON occupants BETWEEN low AND high", ["size"], ["size <> 'large'"], ["low"]),
    ("CROSS JOIN scenarios", ["scenario"], ["factor < 3"], ["factor"]),
]
KEYS = [
    *["r.tariff", "acorn", "occupants", "occupants % 2 = 0", "reverse(r.tariff)", "coalesce(acorn, '?') || occupants"],
    *["time::date", "hour(time)", "date_trunc('week', time)", "strftime(time, '%Y-%m')", "yearweek(time)"],
    *[
        "isodow(time) > 5",
        "hour(time) < 7 AND r.tariff = 'ToU'",
        "(time + INTERVAL 6 HOUR)::date - DATE '2024-03-01' > 3",
    ],
]
CONDITIONS = [
    *["r.tariff <> 'Std'", "acorn IN ('A', 'C')", "occupants IS NOT NULL", "acorn SIMILAR TO '[BC]'", "acorn = 'D'"],
    *[
        "time >= '2024-03-25'",
        "time < TIMESTAMP '2024-04-01 06:00'",
        "time::date BETWEEN '2024-03-01' AND '2024-03-31'",
    ],
    *["(acorn = 'A' OR hour(time) = 12)", "time::date NOT IN (SELECT day FROM weather WHERE temp > 10)"],
]
FACTORS = ["2", "occupants", "CASE WHEN hour(time) < 7 THEN 0.09 ELSE 0.28 END", "bit_count(occupants)", "-1.5"]


def aggregate(rng, factors, conditions):
    measure = rng.choice(["kwh", "gas"])
    argument = rng.choice([measure, f"{measure} * {rng.choice(factors)}", f"{rng.choice(factors)} + {measure}"])
    call = rng.choice([f"SUM({argument})", f"SUM({argument})", f"AVG({argument})", f"COUNT({argument})", "COUNT(*)"])
    call = call if rng.random() < 0.9 else "COUNT(DISTINCT stream)"
    return call if rng.random() < 0.8 else f"{call} FILTER (WHERE {rng.choice(conditions)})"


def block(rng, keys):
    """A SELECT of so many keys, k0 and on, and then `total` and `other`."""
    joins = rng.sample(JOINS, rng.choice([0, 0, 1, 1, 2]))
    extra_keys, conditions, factors = ([own for join in joins for own in join[part]] for part in [1, 2, 3])
    conditions, factors = CONDITIONS + conditions * 3, FACTORS + factors * 5
    chosen = list(dict.fromkeys(rng.sample(KEYS + extra_keys * 4, keys + 8)))[:keys]
    items = [f"{own} AS k{place}" for place, own in enumerate(chosen)]
    items += [f"{aggregate(rng, factors, conditions)} AS {name}" for name in ["total", "other"]]
    readings = rng.choice(["readings", "main.readings", "(SELECT * FROM readings WHERE occupants IS DISTINCT FROM 2)"])
    source = " ".join([f"{readings} r", *(join[0].format(kind=rng.choice(["", "LEFT"])) for join in joins)])
    where = " AND ".join(rng.sample(conditions, rng.randrange(3))) or "TRUE"
    names = ", ".join(rng.choice([own, f"k{place}"]) for place, own in enumerate(chosen))
    grouping = rng.choice([names, "ALL", f"ROLLUP ({names})", f"CUBE ({names})"]) if keys else "()"
    having = rng.choice(["", "", " HAVING COUNT(*) > 40"])
    return f"SELECT {', '.join(items)} FROM {source} WHERE {where} GROUP BY {grouping}{having}"


def statement(seed):
    rng = random.Random(seed)
    one, two, scalar, other = block(rng, 1), block(rng, 2), block(rng, 0), block(rng, 1)
    return rng.choice(
        [
            one,
            two,
            f"SELECT *, SUM(total) OVER (PARTITION BY k0), rank() OVER (ORDER BY k1) FROM ({two})",
            f"SELECT * FROM ({two}) QUALIFY dense_rank() OVER (PARTITION BY k0 ORDER BY k1 DESC) <= 2",
            f"WITH t AS ({two}) SELECT k1, max(total), AVG(other), COUNT(*) FROM t GROUP BY k1",
            f"WITH a AS ({one}), b AS ({scalar}) SELECT k0, a.total - b.total, b.other FROM a, b",
            f"SELECT k0, total - (SELECT max(total) FROM ({other})) FROM ({one})",
            f"SELECT k0::text, total::double FROM ({one}) UNION ALL SELECT k0::text, other::double FROM ({other})",
            f"SELECT k0::text FROM ({one}) {rng.choice(['UNION', 'EXCEPT', 'INTERSECT'])} SELECT k1::text FROM ({two})",
        ]
    )
