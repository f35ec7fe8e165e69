//! Three meters encrypt under the servers' public key, and an analyst learns the total of one hidden district.

use getrandom::SysRng;
use veilsum_core::Role;
use veilsum_core::codec::{DecodeWith, Encode};
use veilsum_sfss::Tree;
use veilsum_sfss::elgamal::{Ciphertext, KeyShare, Origin, PublicKey, Search, Total, share_function};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (context, rng) = ([7; 32], &mut SysRng);
    let tree = Tree::new(context, 0, 8)?;
    let (leader, leader_offer) = KeyShare::generate(&context, Role::Leader, rng)?;
    let (helper, helper_offer) = KeyShare::generate(&context, Role::Helper, rng)?;
    // Every party joins the offers itself, and must get each from its own server by an authenticated channel.
    let public = PublicKey::join(&context, &[leader_offer, helper_offer])?;

    let (mut leader_total, mut helper_total) =
        (Total::at(&tree, Role::Leader, 12)?, Total::at(&tree, Role::Helper, 12)?);
    for (name, district, readings) in [("a", 12, [310, 295]), ("b", 40, [120, 180]), ("c", 12, [-40, 75])] {
        let [leader_key, helper_key] = share_function(&tree, district, 1, rng)?;
        for (round, reading) in (0..).zip(readings) {
            let origin = Origin { stream: name.as_bytes(), round };
            let sent = public.encrypt(origin, reading, rng)?.encode();
            // Each server checks the proof against the name by which it has authenticated the meter.
            leader_total.add(&leader_key, &[Ciphertext::decode_with((&public, origin), &sent)?])?;
            helper_total.add(&helper_key, &[Ciphertext::decode_with((&public, origin), &sent)?])?;
        }
    }

    // The servers exchange their contributions, and each sends the analyst its share.
    let contributions = [leader_total.finish(&public, rng)?, helper_total.finish(&public, rng)?];
    let shares = [leader.decrypt(&contributions)?, helper.decrypt(&contributions)?];
    let total = Search::new(1_000_000)?.find(&shares)?;
    assert_eq!(total, 310 + 295 - 40 + 75);
    println!("district 12 used {total}");
    Ok(())
}
