//! The `validity` group. A server's side runs from an upload's bytes to its half of the verdict, with the link and the range
//! proof. Of our two servers the slower counts, and of the baseline's the faster.

mod fleet;
mod prio3;
mod wide;

use veilsum_core::Role;
use veilsum_task::Devices;

use crate::report::{Report, Row};
use crate::service::{self, site::Site};
use crate::sfss::peers::MasticReports;
use crate::{Outcome, timing};
use fleet::Fleet;
use prio3::Prio3Reports;

const PRIO3_REPORTS: usize = 200;
const MASTIC_REPORTS: usize = 8;
const PRIO3_SERVER: &str = "a Prio3Sum server";

pub(crate) fn run(report: &Report) -> Outcome {
    report.text("validity: 16-bit readings, on one thread\n");
    let (prio3, mastic) = (Prio3Reports::new(PRIO3_REPORTS)?, MasticReports::new(MASTIC_REPORTS)?);
    let (batch, single, many) = (Fleet::new(16, 200, 100)?, Fleet::new(16, 1000, 1)?, Fleet::new(256, 100, 100)?);
    let by_prio3 = (PRIO3_SERVER, PRIO3_REPORTS);
    report.row(&servers("verify_batch", &batch, by_prio3, |server| prio3.aggregate(server)));
    report.row(&servers("verify_single", &single, by_prio3, |server| prio3.aggregate(server)));
    report.row(&servers("verify_256", &many, ("a Mastic server", MASTIC_REPORTS), |server| mastic.aggregate(server)));
    report.row(&devices("prove_batch", Fleet::new(16, 100, 100)?, &prio3));
    let mut site = Site::start(Devices::Verified, 10)?;
    report.row(&service::ingest(&mut site, "verified_ingest", 100, 20)?);
    site.finish()?;

    report.text("\nFor information:");
    report.row(&devices("prove_single", Fleet::new(16, 1000, 1)?, &prio3));
    for row in wide::range()? {
        report.row(&row);
    }
    let key_check = |fleet: &Fleet| {
        let each = timing::fastest(15, || fleet.check_keys()) / fleet.devices() as f64;
        vec![fleet.nodes.to_string(), format!("{:.1}", each / 1e3), fleet.supplement_bytes().to_string()]
    };
    report.table(
        "The check of a key, once",
        &["nodes", "µs on each server", "bytes"],
        [&batch, &many].map(key_check).into(),
    );
    let bytes =
        |rounds: i64| Ok(vec![rounds.to_string(), format!("{:.1}", Fleet::new(16, 1, rounds)?.bytes_per_reading())]);
    report.table(
        "Bytes for each reading, with the entry's framing and tags",
        &["readings in an upload", "bytes"],
        [1, 48, 100]
            .into_iter()
            .map(bytes)
            .chain([Ok(vec!["Prio3Sum".into(), prio3.bytes()?.to_string()])])
            .collect::<Outcome<_>>()?,
    );
    Ok(())
}

fn servers<T>(
    name: &'static str,
    fleet: &Fleet,
    (baseline, reports): (&'static str, usize),
    theirs: impl Fn(usize) -> T,
) -> Row {
    let [leaders, helpers] = Role::BOTH.map(|role| timing::in_turn(|| fleet.verify(role), || theirs(role.index())));
    let (ours_ns, baseline_ns) =
        (leaders.0.max(helpers.0) / fleet.readings() as f64, leaders.1.min(helpers.1) / reports as f64);
    Row { name, unit: "reading", ours_ns, baseline, baseline_ns }
}

/// Encrypting, encoding and proving.
fn devices(name: &'static str, mut fleet: Fleet, prio3: &Prio3Reports) -> Row {
    let readings = fleet.readings() as f64;
    let (ours, theirs) = timing::in_turn(|| fleet.send_next(), || prio3.shard());
    Row {
        name,
        unit: "reading",
        ours_ns: ours / readings,
        baseline: "a Prio3Sum client",
        baseline_ns: theirs / PRIO3_REPORTS as f64,
    }
}
