//! Runs the firmware in several groups, checks their totals and its refusals, and prints what it used.
//!
//! Usage: sum-firmware-host IMAGE

mod device;
mod site;

use veilsum_sum_firmware::Settings;

use site::{Fault, Site};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const PAIRWISE: Settings = Settings { is_lattice: false, post_quantum: false, dropouts: 0 };

/// Each group's name, settings and size, and the KiB of RAM that its party must fit in.
const GROUPS: [(&str, Settings, u32, u32); 4] = [
    ("16, pairwise", PAIRWISE, 16, 64),
    ("100, pairwise, 10 absent", Settings { dropouts: 10, ..PAIRWISE }, 100, 128),
    ("16, pairwise, post-quantum", Settings { post_quantum: true, ..PAIRWISE }, 16, 160),
    ("16, lattice", Settings { is_lattice: true, ..PAIRWISE }, 16, 288),
];

/// Each column of instructions, and the requests that it leads up to.
const STEPS: [(&str, &[&str]); 6] = [
    ("Keys", &["installer", "offer"]),
    ("Roster", &["endorsement", "beacon"]),
    ("Beacon", &["greetings"]),
    ("Pairs", &["key"]),
    ("Masking", &["vector"]),
    ("Roll call", &["answer", "release"]),
];

fn main() -> Outcome<()> {
    let image = std::env::args().nth(1).ok_or("usage: sum-firmware-host IMAGE")?;
    println!("RAM is in bytes, and the steps are in millions of instructions.\n");
    println!("| Parties | RAM | Heap | Stack | {} |", STEPS.map(|(name, _)| name).join(" | "));
    println!("|---|{}", "--:|".repeat(3 + STEPS.len()));
    for (name, settings, parties, kibibytes) in GROUPS {
        let mut site = Site::set_up(&image, settings, parties, None)?;
        site.round("Monday")?;
        site.round("Tuesday")?;
        let usage = site.device.usage.clone();
        expect_refusal(site.ask_device("Monday"), "the label has been used")?;

        let ram = usage.statics + usage.heap + usage.stack;
        let millions = STEPS.map(|(_, paths)| {
            let instructions: u64 = paths.iter().filter_map(|path| usage.instructions.get(path)).sum();
            format!("{:.1}", instructions as f64 / 1e6)
        });
        println!("| {name} | {ram} | {} | {} | {} |", usage.heap, usage.stack, millions.join(" | "));
        if ram > kibibytes << 10 {
            return Err(format!("the party has outgrown {kibibytes} KiB of RAM").into());
        }
    }
    for (fault, reason) in [
        (Fault::ChangedOffer, "not signed by a member's key"),
        (Fault::PastRound, "may be known already"),
        (Fault::MissingEndorsement, "not signed by all its parties"),
        (Fault::WrongPulse, "not that of drand quicknet"),
    ] {
        expect_refusal(Site::set_up(&image, PAIRWISE, 3, Some(fault)), reason)?;
    }
    println!("\nAll totals were the plain sums, and the party refused every bad input.");
    Ok(())
}

fn expect_refusal<T>(outcome: Outcome<T>, reason: &str) -> Outcome<()> {
    match outcome {
        Err(error) if error.to_string().contains(reason) => Ok(()),
        Err(error) => Err(format!("expected \"{reason}\", but got \"{error}\"").into()),
        Ok(_) => Err(format!("expected \"{reason}\", but the party went on").into()),
    }
}
