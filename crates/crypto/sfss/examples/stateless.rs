//! Devices that store nothing after enrolment: one with a secret weight, and one with a secret threshold.

use getrandom::SysRng;
use veilsum_sfss::lattice::{self, Family, Function, FunctionKey, Parameters, Scheme};
use veilsum_sfss::{Tree, weighted};
use veilsum_twoparty::{Party, Session, play_both};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> Outcome {
    with_a_weight()?;
    with_a_threshold()
}

fn with_a_weight() -> Outcome {
    let tree = Tree::new([7; 32], 0, 8)?;
    let (device, keys) = weighted::stateless::enrol(&tree, 12, 3, &mut SysRng)?;
    let sent = [device.encrypt(20, &mut SysRng)?, device.encrypt(5, &mut SysRng)?];
    let [leader, helper] = keys.map(|key| weighted::stateless::sum_share(&tree, &key, 12, &sent));
    let total = (leader? + helper?) % weighted::PRIME;
    assert_eq!(total, 3 * 25);
    println!("the weighted total at 12 is {total}");
    Ok(())
}

fn with_a_threshold() -> Outcome {
    let parameters = Parameters::secure(32, 8)?;
    let scheme = Scheme::new([7; 32], parameters, Family::below(8))?;
    let (device, [leader, helper]) = lattice::stateless::enrol(&scheme, &Function::Below(100, 1), &mut SysRng)?;
    let sent = [device.encrypt(20, &mut SysRng)?, device.encrypt(-5, &mut SysRng)?];

    // The low bits show which streams match, so the servers drop them together.
    let server = |key: FunctionKey| -> Outcome<_> {
        let mut total = lattice::stateless::Total::new(&scheme, key.role(), 99)?;
        total.add(&key, &sent)?;
        let (share, bits, scale) = (total.finish(), parameters.modulus_bits(), parameters.scale_bits());
        let truncate = move |mut party: Party| async move { party.truncate_signed(&[share], bits, scale).await };
        Ok(Session::new(key.role(), b"example", &mut SysRng, truncate)?)
    };
    let [leader, helper] = play_both(server(leader)?, server(helper)?)?;
    let total = leader.expose()[0].wrapping_add(helper.expose()[0]) as i64;
    assert_eq!(total, 15);
    println!("the total of the streams whose threshold is above 99 is {total}");
    Ok(())
}
