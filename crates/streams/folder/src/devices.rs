//! What a gateway's folder gives to devices that encrypt for themselves: their profile, and vouchers.

use std::time::Duration;

use veilsum_common::text::quote;
use veilsum_common::time::{DAY, Instant, now};
use veilsum_common::{Digest, Error};
use veilsum_core::Role;
use veilsum_core::codec::Encode;
use veilsum_party::{Address, Identity};
use veilsum_protocol::{Grant, MAX_STREAM_ID_BYTES, Profile, Voucher};
use veilsum_task::{Task, show_stream};

use crate::{Folder, Party};

/// Long enough for a device that gets its voucher in the factory.
const LONGEST_LIFE: i64 = 3660 * DAY;

/// Signs vouchers with a gateway's key. It opens no database and asks no server, so any number may work at once.
#[derive(Debug)]
pub struct Issuer {
    task: Digest,
    identity: Identity,
}

impl Issuer {
    /// The issuer of the gateway whose folder this is.
    pub fn open(folder: &Folder) -> Result<Issuer, Error> {
        folder.expect(Party::Devices)?;
        Ok(Issuer { task: folder.task().deployment(), identity: folder.identity()? })
    }

    /// The text of a voucher that lets the device with this public `key`, in hexadecimal, enrol as `stream` for the next `life`.
    pub fn voucher(&self, stream: &str, key: &str, life: Duration) -> Result<String, Error> {
        let mut device = [0; 32];
        hex::decode_to_slice(key.trim(), &mut device).map_err(|_| {
            Error::new(
                format!("{} is not a device's public key", quote(key)),
                "give the 64 hexadecimal digits that the device shows",
            )
        })?;
        if stream.trim().is_empty() || stream.len() > MAX_STREAM_ID_BYTES {
            let cause = format!("the id {} is empty, or longer than {MAX_STREAM_ID_BYTES} bytes", show_stream(stream));
            return Err(Error::new(
                cause,
                "give each device an id of its own that says nothing of its owner, such as a random one",
            ));
        }
        let life = Instant::try_from(life.as_micros()).ok().filter(|&life| life <= LONGEST_LIFE);
        let life =
            life.ok_or_else(|| Error::new("a voucher is valid for ten years at most", "give it a shorter life"))?;
        let grant = Grant { task: self.task, stream: stream.into(), device, expires: now() + life };
        Ok(Voucher::new(&self.identity, grant).to_text())
    }
}

impl Folder {
    /// What a maker builds into its devices: the task, and the keys on the two servers' cards that this gateway trusts.
    ///
    /// With `public_url`, devices reach the leader there and go by their platform's authorities, as browsers must.
    pub fn profile(&self, public_url: Option<&str>) -> Result<Vec<u8>, Error> {
        self.expect(Party::Devices)?;
        let ((leader, server), (helper, _)) = (self.server(Role::Leader)?, self.server(Role::Helper)?);
        let (task, now) = (self.task(), now());
        let public: Option<Address> = public_url.map(str::parse).transpose()?;
        let profile = Profile {
            task: task.deployment(),
            leader: &public.as_ref().unwrap_or(&server.address).to_string(),
            certificate: if public.is_some() { "" } else { &server.certificate },
            servers: [leader.announcement()?, helper.announcement()?],
            blueprints: task.versions().map(Task::blueprint).collect::<Result<_, _>>()?,
            timetable: task.timetable(now),
            spread_seconds: task.spread_seconds(),
            earliest: Task::timetable_start(now),
        };
        Ok(profile.encode())
    }
}
