//! Verified devices that have each sent one upload, and both servers' verifiers for them.

use getrandom::SysRng;
use veilsum_core::codec::{Decode, DecodeWith};
use veilsum_core::{Role, Secret};
use veilsum_device::Device;
use veilsum_protocol::{Enrolment, Entry, Upload};
use veilsum_sfss::Key;
use veilsum_task::{Round, Task};
use veilsum_validity::{Scheme, Share, Verifier};

use crate::service::site::value;
use crate::{Outcome, check};

pub(super) struct Fleet {
    pub(super) nodes: u64,
    task: Task,
    rounds: Round,
    next_round: Round,
    devices: Vec<Device>,
    verifiers: [Vec<Verifier>; 2],
    entries: Vec<Entry>,
    /// The leader's halves of the verdicts on those.
    shares: Vec<Share>,
}

impl Fleet {
    /// It checks that all keys and uploads are accepted, and that an upload with one altered ciphertext is not.
    pub(super) fn new(nodes: u64, devices: u64, rounds: Round) -> Outcome<Fleet> {
        // NULL is a node too.
        let task = Task::parse(&format!(
            "name = 'bench'\nstep = '10s'\ncolumns = {{ stream = 'id', time = 'time' }}\n\
             attributes.region.range = [2, {nodes}]\nmeasures.value.range = [0, 65535]"
        ))?;
        let (mut verifiers, mut enrolled, scheme) = ([Vec::new(), Vec::new()], Vec::new(), scheme(&task)?);
        check("the count of nodes", scheme.shapes()[0].full_nodes() as u64, nodes)?;
        for number in 0..devices {
            let (device, enrolments) = Device::enrol(&task, "meter", &[number % nodes], &mut SysRng)?;
            for (role, enrolment) in Role::BOTH.into_iter().zip(enrolments) {
                let Enrolment { key, supplement, .. } = Enrolment::decode(enrolment.expose())?;
                let key = Key::decode_with(&task.indexes()[0].tree_layouts()[0].tree, key.expose())?;
                verifiers[role.index()].push(Verifier::new(
                    scheme,
                    role,
                    &[key],
                    supplement.ok_or("no supplement")?.expose(),
                )?);
            }
            enrolled.push(device);
        }
        let (entries, shares) = (Vec::new(), Vec::new());
        let mut fleet = Fleet { nodes, task, rounds, next_round: 0, devices: enrolled, verifiers, entries, shares };
        for (helper, share) in fleet.verifiers[1].iter().zip(fleet.check_keys()?) {
            helper.check_enrolment(self::scheme(&fleet.task)?)?.judge(&share)?;
        }
        for is_altered in [true, false] {
            fleet.entries = fleet.send_next()?;
            *fleet.entries[0].statement.last_mut().ok_or("no upload")? ^= u8::from(is_altered);
            fleet.shares = fleet.verify(Role::Leader)?;
            check("the verdict", fleet.verify(Role::Helper).is_err(), is_altered)?;
        }
        Ok(fleet)
    }

    pub(super) fn devices(&self) -> usize {
        self.devices.len()
    }

    pub(super) fn readings(&self) -> usize {
        self.devices() * self.rounds as usize
    }

    pub(super) fn supplement_bytes(&self) -> usize {
        scheme(&self.task).map_or(0, Scheme::supplement_len)
    }

    pub(super) fn bytes_per_reading(&self) -> f64 {
        self.entries[0].clone().tagged(&[0, 1].map(|_| Secret::new([0; 32]))).size() as f64 / self.rounds as f64
    }

    /// Every device's next upload, with its evidence.
    pub(super) fn send_next(&mut self) -> Outcome<Vec<Entry>> {
        let rounds = self.next_round..self.next_round + self.rounds;
        self.next_round = rounds.end;
        let send = |(device, number): (&mut Device, i64)| {
            let statement =
                device.upload(&self.task, &[rounds.clone().map(|round| (round, value(number, round))).collect()])?;
            Ok(Entry { evidence: device.prove(&self.task, &Upload::decode(&statement)?)?, ..Entry::new(statement) })
        };
        self.devices.iter_mut().zip(0..).map(send).collect()
    }

    /// The leader's halves of the verdicts on all keys.
    pub(super) fn check_keys(&self) -> Outcome<Vec<Share>> {
        let scheme = scheme(&self.task)?;
        self.verifiers[0].iter().map(|verifier| Ok(verifier.check_enrolment(scheme)?.share()?)).collect()
    }

    /// One server's work on all uploads. The leader's gives its shares, and the helper's fails if any upload is invalid.
    pub(super) fn verify(&self, role: Role) -> Outcome<Vec<Share>> {
        let (scheme, mut shares) = (scheme(&self.task)?, Vec::new());
        for (number, (verifier, entry)) in self.verifiers[role.index()].iter().zip(&self.entries).enumerate() {
            let (upload, evidence) = (Upload::decode(&entry.statement)?, entry.evidence.as_deref().unwrap_or_default());
            let own = verifier.check_upload(scheme, &upload.runs_to_check(), evidence)?;
            match role {
                Role::Leader => shares.push(own.share()?),
                Role::Helper => own.judge(&self.shares[number])?,
            }
        }
        Ok(shares)
    }
}

fn scheme(task: &Task) -> Outcome<&Scheme> {
    Ok(task.checks()?.ok_or("the task's devices are trusted")?)
}
