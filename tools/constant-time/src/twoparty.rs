//! Oblivious transfer, truncation and hiding small groups: both servers' shares are secret.

use veilsum_core::Role;
use veilsum_core::taint::public;
use veilsum_twoparty::{Party, Session};

use crate::{Outcome, rng, secret, sent};

pub(crate) fn run() -> Outcome {
    let rng = &mut rng();
    let mut start = |role: Role, shares: [u64; 2]| {
        Session::new(role, b"", rng, move |mut party: Party| async move {
            match role {
                Role::Leader => party.offer_pairs(&secret([1, 2]), 1).await?,
                Role::Helper => assert_eq!(public(party.pick(&secret([true]), 1).await?.expose()[0]), 2),
            }
            let mut shares = party.truncate(&secret(shares), 64, 2).await?;
            let is_large = party.at_least(shares.expose(), 10, 8).await?;
            let is_huge = party.at_least(shares.expose(), 100, 8).await?;
            let is_large = party.unless_any(&is_large, &is_huge, &[(0, 0), (1, 0), (1, 1)]).await?;
            party.select(&is_large, shares.expose_mut(), |word| word).await?;
            Ok([shares.expose()[0], shares.expose()[1]])
        })
    };
    let mut sessions = [start(Role::Leader, [16, 80])?, start(Role::Helper, [20, -32i64 as u64])?];
    let (mut message, mut outputs) = (None, vec![]);
    for side in [0, 1].into_iter().cycle() {
        let step = sessions[side].step(message.as_deref())?;
        message = Some(sent(step.message));
        outputs.extend(step.output);
        if let [one, other] = outputs[..] {
            assert_eq!(public([0, 1].map(|value| one[value].wrapping_add(other[value]) as u8)), [0, 12]);
            break;
        }
    }
    Ok(())
}
