//! Adds up ten parties' floats under SLAP, through the complex canonical embedding.
//!
//! `cargo run -p veilsum-psa --example embedded_floats`

use getrandom::SysRng;
use veilsum_core::tile::Backend;
use veilsum_psa::{Aggregator, Embedding, Error, Group, Party, Scheme, deal};

const PARTIES: u32 = 10;
const LENGTH: usize = 4096;

fn main() -> Result<(), Error> {
    let embedding = Embedding::new(LENGTH, 1.0, 36)?;
    let group = Group::new(embedding.terms("gradients", Scheme::Lattice, PARTIES), Backend::fastest())?;
    let dealt = deal(&group, &mut SysRng)?;

    let mut tally = Aggregator::decode(&group, dealt.aggregator.expose())?.tally("step 1")?;
    let mut plain = vec![0.0; LENGTH];
    for (number, key) in dealt.parties.iter().enumerate() {
        let gradient: Vec<f64> = (0..LENGTH).map(|index| ((number + index * index) as f64).sin()).collect();
        let mut party = Party::decode(&group, key.expose())?;
        tally.add(party.position(), &party.encrypt("step 1", &embedding.encode(&gradient)?, &mut SysRng)?)?;
        for (sum, float) in plain.iter_mut().zip(gradient) {
            *sum += float;
        }
    }

    let totals = embedding.decode(&tally.finish()?)?;
    let error = totals.iter().zip(&plain).map(|(total, sum)| (total - sum).abs()).fold(0.0, f64::max);
    println!("the first total is {:.12}, and the plain sum {:.12}", totals[0], plain[0]);
    println!("the largest error is {error:.1e}, and the bound {:.1e}", embedding.error_bound(PARTIES));
    Ok(())
}
