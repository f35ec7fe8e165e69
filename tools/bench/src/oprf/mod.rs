//! The `oprf` group: AES among two servers, under each back end.

mod block;
mod bulk;
mod threshold;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use veilsum_oprf::{Circuit, Protocol};

use crate::Outcome;
use crate::report::{Report, Row};
use block::Costs;

const KEY: [u8; 16] = *b"the bench's key.";
const TRIALS: usize = 9;

pub(crate) fn run(report: &Report) -> Outcome {
    report.text("oprf: one block, 2-of-2, one thread for each party\n");
    let circuit = Circuit::aes();
    let variants = [
        ("lwe, a table at every gate", Protocol::lwe_without_free_xor(&circuit)),
        ("lwe", Protocol::lwe(&circuit)),
        ("tables", Protocol::tables()),
    ];
    let (pool, mut best) = (rayon::ThreadPoolBuilder::new().num_threads(1).build()?, [Costs::WORST; 3]);
    for _ in 0..TRIALS {
        for ((_, protocol), best) in variants.iter().zip(&mut best) {
            *best = best.or_better(pool.install(|| block::evaluate(protocol))?);
        }
    }
    let [every_gate, free_xor, _] = best.map(|costs| costs.online_ns);
    let baseline = "the same code with a table at every gate";
    report.row(&Row { name: "lwe_online", unit: "block", ours_ns: free_xor, baseline, baseline_ns: every_gate });
    if report.json {
        return Ok(());
    }

    let (time, size) = (|ns: f64| format!("{:.3}", ns / 1e6), |bytes: usize| format!("{:.1}", bytes as f64 / 1e3));
    let row = |((name, protocol), costs): (&(&str, Protocol), Costs)| {
        let Costs { online_ns, dealer_ns, traffic, material } = costs;
        vec![
            name.to_string(),
            time(online_ns),
            protocol.rounds().to_string(),
            size(traffic),
            time(dealer_ns),
            size(material),
        ]
    };
    let paper = ["the paper, on its machine", "960", "", "5120", "", ""].map(String::from).to_vec();
    let header = ["variant", "online, ms", "rounds", "between servers, kB", "dealer, ms", "material, kB"];
    report.table("One block", &header, variants.iter().zip(best).map(row).chain([paper]).collect());
    threshold::table(report, free_xor)?;
    bulk::table(report)
}

fn plain(block: [u8; 16]) -> [u8; 16] {
    let mut block = block.into();
    aes::Aes128Enc::new(&KEY.into()).encrypt_block(&mut block);
    block.into()
}
