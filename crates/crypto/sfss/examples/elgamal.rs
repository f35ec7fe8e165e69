//! Three meters encrypt under the servers' public key, and an analyst learns the total of one hidden district.

use getrandom::SysRng;
use veilsum_core::Role;
use veilsum_sfss::elgamal::{KeyShare, PublicKey, Search, Total, share_function};
use veilsum_sfss::{Error, Tree};

fn main() -> Result<(), Error> {
    let (context, rng) = ([7; 32], &mut SysRng);
    let tree = Tree::new(context, 0, 8)?;
    let (leader, leader_offer) = KeyShare::generate(&context, Role::Leader, rng)?;
    let (helper, helper_offer) = KeyShare::generate(&context, Role::Helper, rng)?;
    let public = PublicKey::join(&context, &[leader_offer, helper_offer])?;

    let (mut leader_total, mut helper_total) =
        (Total::at(&tree, Role::Leader, 12)?, Total::at(&tree, Role::Helper, 12)?);
    for (district, readings) in [(12, [310, 295]), (40, [120, 180]), (12, [-40, 75])] {
        let [leader_key, helper_key] = share_function(&tree, district, 1, rng)?;
        let sent = [public.encrypt(readings[0], rng)?, public.encrypt(readings[1], rng)?];
        leader_total.add(&leader_key, &sent)?;
        helper_total.add(&helper_key, &sent)?;
    }

    // The servers exchange their contributions, and each sends the analyst its share.
    let contributions = [leader_total.finish(&public, rng)?, helper_total.finish(&public, rng)?];
    let shares = [leader.decrypt(&contributions)?, helper.decrypt(&contributions)?];
    let total = Search::new(1_000_000)?.find(&shares)?;
    assert_eq!(total, 310 + 295 - 40 + 75);
    println!("district 12 used {total}");
    Ok(())
}
