//! A meter whose owner has changed its software, before servers that trust it and servers that verify it.

use getrandom::SysRng;
use veilsum_common::{Error, Reason, Silent, fixed_point};
use veilsum_core::Role;
use veilsum_core::codec::{Decode, DecodeWith, Encode};
use veilsum_device::Device;
use veilsum_protocol::{Enrolment, Upload};
use veilsum_sfss::Key;
use veilsum_sql::Query;
use veilsum_task::Task;
use veilsum_validity::{Scheme, Verifier};

use super::fleet::Home;
use crate::Deployment;
use crate::deployment::Sent;

/// What the meter adds to its first reading, in watt-hours.
const SHIFT: i64 = -900_000_000;

/// What became of one dishonest meter.
#[derive(Debug)]
#[non_exhaustive]
pub struct Cheat {
    /// The meter's id.
    pub meter: String,
    /// The value that it hid in one ciphertext.
    pub kwh: String,
    /// The range that the task allows.
    pub range: String,
    /// The selected homes' total, from servers that took its upload.
    pub spoiled_total: String,
    /// The verdict of servers that check, on that upload and on the meter's true one.
    pub verdicts: [Result<(), Reason>; 2],
    /// The bytes for each reading, with the proof.
    pub bytes_per_reading: f64,
}

/// Adds `home`'s altered upload to a `deployment` that checks nothing and asks it `total_sql`, and then has both uploads checked.
pub(super) fn play(task: &Task, home: &Home, mut deployment: Deployment, total_sql: &str) -> Result<Cheat, Error> {
    let scheme = task.checks()?.ok_or(Reason::Internal)?;
    let (mut device, enrolments) = Device::enrol(task, &home.id, &home.codes(), &mut SysRng)?;
    let honest = Upload::decode(&device.upload(task, std::slice::from_ref(&home.readings))?)?;
    let mut altered = honest.clone();
    altered.runs[0].ciphertexts[0] = altered.runs[0].ciphertexts[0].wrapping_add_signed(SHIFT);

    let [leader, helper] = Role::BOTH.map(|role| verifier(task, scheme, role, enrolments[role.index()].expose()));
    let (leader, helper) = (leader?, helper?);
    helper.check_enrolment(scheme)?.judge(&leader.check_enrolment(scheme)?.share()?)?;
    let verdict = |upload: &Upload| -> Result<Result<(), Reason>, Error> {
        let (runs, evidence) = (upload.runs_to_check(), device.prove(task, upload)?.unwrap_or_default());
        let share = leader.check_upload(scheme, &runs, &evidence)?.share()?;
        Ok(helper.check_upload(scheme, &runs, &evidence)?.judge(&share).map_err(|_| Reason::InvalidUpload))
    };
    let verdicts = [verdict(&altered)?, verdict(&honest)?];

    deployment.deliver(&[Sent { enrolments, upload: altered.encode() }])?;
    let table = deployment.answer(&Query::parse(task, total_sql, 0)?, &Silent)?;
    Ok(Cheat {
        meter: home.id.clone(),
        kwh: fixed_point::format(home.readings[0].1 + SHIFT, 3),
        range: task.measures()[0].range_text(),
        spoiled_total: table.text(&table.rows()[0][0]).into(),
        verdicts,
        bytes_per_reading: 8.0 + scheme.evidence_len(honest.lengths()) as f64 / home.readings.len() as f64,
    })
}

/// One server's side, from its own enrolment alone.
fn verifier(task: &Task, scheme: &Scheme, role: Role, enrolment: &[u8]) -> Result<Verifier, Error> {
    let Enrolment { key, supplement, .. } = Enrolment::decode(enrolment)?;
    let key = Key::decode_with(&task.indexes()[0].tree_layouts()[0].tree, key.expose())?;
    Ok(Verifier::new(scheme, role, &[key], supplement.ok_or(Reason::Malformed)?.expose())?)
}
