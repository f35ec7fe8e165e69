//! A server's folder as its replica's policy, read again whenever the operator changes it.

use std::time::SystemTime;

use veilsum_common::Error;
use veilsum_engine::replica::{Credential, EnrolmentKey, Policy, ReplicaIdentity};
use veilsum_folder::{Card, Folder, Party, ServerKey};
use veilsum_party::file;

/// Differs after any change to the files that a policy comes from.
pub(crate) type Edition = [Option<(SystemTime, u64)>; 2];

pub(crate) fn edition(folder: &Folder) -> Edition {
    [file::TRUST, file::SECRETS].map(|name| {
        let metadata = folder.directory().file(name).metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    })
}

pub(crate) fn identity(folder: &Folder) -> Result<ReplicaIdentity, Error> {
    let role = folder.role()?;
    folder.task().check_deployable()?;
    let peer = folder.server(role.peer())?.1.exchange_key;
    Ok(ReplicaIdentity { role, task: folder.task().clone(), keys: folder.identity()?, peer })
}

pub(crate) fn read(folder: &Folder) -> Result<Policy, Error> {
    let (trust, settings) = (folder.trusted()?, folder.settings());
    let credentials = |party: Party| {
        let cards =
            trust.revoked_cards.iter().map(|card| (card, true)).chain(trust.cards.iter().map(|card| (card, false)));
        let credential = |(card, is_revoked): (&Card, bool)| Credential {
            name: card.name.clone(),
            key: card.key,
            is_revoked,
            requests: card.requests.clone(),
        };
        cards.filter(|(card, _)| card.party == party).map(credential).collect()
    };
    let key = |key: &ServerKey| EnrolmentKey { generation: key.generation, opener: key.opener(), expires: key.expires };
    let (mut policy, limits) = (Policy::default(), settings.limits.unwrap_or_default());
    policy.analysts = credentials(Party::Analyst);
    policy.gateways = credentials(Party::Devices);
    policy.revoked_streams =
        trust.revoked_streams.iter().map(|revoked| (revoked.stream.clone(), revoked.from_round)).collect();
    policy.keys = folder.secrets()?.enrolment_keys.iter().map(key).collect();
    policy.clock_tolerance = settings.clock_tolerance()?;
    policy.backlog_bytes = u64::from(limits.backlog_mib) << 20;
    policy.repair_bytes = u64::from(limits.repair_log_mib) << 20;
    policy.repair_time = i64::from(limits.repair_log_days) * veilsum_common::time::DAY;
    policy.rollup_bytes = (limits.rollup_mib as usize).saturating_mul(1 << 20);
    policy.expel_percent = limits.expel_percent;
    policy.walk_cache_bytes = (limits.standing_mib as usize).saturating_mul(1 << 20);
    Ok(policy)
}
