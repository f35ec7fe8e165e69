//! Two servers multiply their secrets with a Beaver triple, and compare two others with a one-time truth table.
//!
//! `cargo run --release -p veilsum-hss --example correlations`

use getrandom::SysRng;
use veilsum_hss::correlation::{Triple, TruthTable};
use veilsum_hss::{Agreement, Backend, Error, Parameters, Role, ServerKey};
use veilsum_twoparty::play_both;

fn main() -> Result<(), Error> {
    let [leader, helper] = agree()?;

    let triples =
        play_both(Triple::session(&leader, 1 << 16, &mut SysRng)?, Triple::session(&helper, 1 << 16, &mut SysRng)?)?;
    let [[a0, b0, c0], [a1, b1, c1]] = triples.map(|triple| triple.into_shares().expose().map(|share| share as u16));
    // The leader has x and the helper y. Both open x − a and y − b, which are uniform.
    let (x, y) = (123u16, 45u16);
    let (d, e) = (x.wrapping_sub(a0).wrapping_sub(a1), y.wrapping_sub(b1).wrapping_sub(b0));
    let share = |a: u16, b: u16, c: u16| c.wrapping_add(d.wrapping_mul(b)).wrapping_add(e.wrapping_mul(a));
    println!("{x} × {y} = {}", share(a0, b0, c0).wrapping_add(d.wrapping_mul(e)).wrapping_add(share(a1, b1, c1)));

    let is_less: Vec<Vec<u64>> = (0..16).map(|x| (0..16).map(|y| u64::from(x < y)).collect()).collect();
    let sessions = [&leader, &helper].map(|key| TruthTable::session(key, &is_less, &mut SysRng));
    let [leaders, helpers] = sessions;
    let [leaders, helpers] = play_both(leaders?, helpers?)?;
    let ((to_helper, leaders), (to_leader, helpers)) = (leaders.mask(3)?, helpers.mask(11)?);
    println!("3 < 11: {}", leaders.finish(to_leader)? ^ helpers.finish(to_helper)? == 1);
    Ok(())
}

/// A key with no dealer, who could otherwise decrypt the correlations.
fn agree() -> Result<[ServerKey; 2], Error> {
    let start = |role: Role| Agreement::new(role, Parameters::new(Backend::Ddh), &mut SysRng);
    let (mut sides, mut keys, mut message) =
        ([start(Role::Leader)?, start(Role::Helper)?], [None, None], None::<Vec<u8>>);
    let mut role = Role::Leader;
    loop {
        let turn = sides[role.index()].turn(message.as_deref())?;
        (message, keys[role.index()], role) = (turn.message, turn.key, role.peer());
        if let [Some(leader), Some(helper)] = keys {
            return Ok([leader, helper]);
        }
    }
}
