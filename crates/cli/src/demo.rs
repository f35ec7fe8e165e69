//! What `veilsum demo` prints.

use std::io::{self, Write};

use veilsum_common::text::thousands;
use veilsum_common::{Error, fixed_point};
use veilsum_local::demo::{Cheat, Demo};

use crate::output::{grid, grid_of};
use crate::{Outcome, print};

/// Bytes of the key shown, from its end.
const KEY_BYTES_SHOWN: usize = 8;

pub(crate) fn run() -> Outcome {
    let demo = veilsum_local::demo::run()?;
    if !demo.matches_plain_sums {
        return Err(Error::new(
            "the encrypted totals differ from the plain ones",
            "report this as a bug, with your CPU's model",
        )
        .into());
    }
    Ok(print(|out| write(&demo, out))?)
}

fn write(demo: &Demo, out: &mut dyn Write) -> io::Result<()> {
    let (meters, readings) = (thousands(demo.meters), thousands(demo.readings));
    writeln!(
        out,
        "{meters} made-up meters enrolled once, and encrypted {readings} hourly readings into 8 bytes each.\n"
    )?;

    writeln!(out, "1. What one meter knows, and what a server sees of it")?;
    let mut views = grid(["", "the meter knows", "a server sees"]);
    let key_end = hex::encode(&demo.leader_key[demo.leader_key.len() - KEY_BYTES_SHOWN..]);
    views.add_row(["id", &demo.meter, &demo.meter]);
    views.add_row(["attributes", &demo.attributes, &format!("a {}-byte key, ...{key_end}", demo.leader_key.len())]);
    for reading in &demo.first_readings {
        views.add_row([&reading.time, &format!("{} kWh", reading.kwh), &format!("{:016x}", reading.ciphertext)]);
    }
    writeln!(out, "{views}\n")?;

    writeln!(out, "2. What the analyst asks, long after the readings were sent")?;
    demo.sql.lines().try_for_each(|line| writeln!(out, "   {line}"))?;

    let [leader, helper] = demo.total_shares;
    writeln!(out, "\n3. What each server works out alone, not knowing which homes match (here, their total kWh)")?;
    writeln!(out, "   the leader's share   {leader:>20}")?;
    writeln!(out, "   the helper's share   {helper:>20}")?;
    let total = leader.wrapping_add(helper) as i64;
    writeln!(out, "   added, modulo 2^64   {total:>20}  = {} kWh\n", fixed_point::format(total, 3))?;

    writeln!(out, "4. What the analyst gets\n{}", grid_of(&demo.table))?;
    let (load, query) = (demo.load_time.as_secs_f64(), demo.query_time.as_secs_f64());
    writeln!(
        out,
        "The totals equal those added up in the clear. Encrypting took {load:.2} s, and the query {query:.2} s.\n"
    )?;
    let Cheat { meter, kwh, range, spoiled_total, verdicts, bytes_per_reading, .. } = &demo.cheat;
    let [altered, honest] = verdicts.map(|verdict| match verdict {
        Ok(()) => "accepted".to_owned(),
        Err(reason) => format!("refused: {} ({})", reason.cause(), reason.slug()),
    });
    writeln!(
        out,
        "5. What a meter that cheats can do: {meter} hides {kwh} kWh in one reading, whose range is {range}"
    )?;
    writeln!(
        out,
        "   if servers trusted it   the total of step 3 would be {spoiled_total} kWh, and nobody could tell why"
    )?;
    writeln!(out, "   as they verify it       its upload is {altered}")?;
    writeln!(out, "   its true readings       are {honest}, at {bytes_per_reading:.1} bytes each with their proof")?;
    writeln!(out, "A deployment checks every upload in this way, and still sees no reading.\n")?;
    writeln!(out, "Next, with your own file:\n   veilsum init readings.csv > task.toml")?;
    writeln!(out, "   veilsum run task.toml readings.csv --sql \"SELECT COUNT(*) FROM readings\"")
}
