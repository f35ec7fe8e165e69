//! All that a verified device or a leader can send, past the tags that would stop a stranger. Nothing that was damaged may pass.

#![no_main]

use std::sync::{Arc, LazyLock};

use veilsum_core::Role;
use veilsum_core::codec::{Decode, DecodeWith};
use veilsum_device::Device;
use veilsum_fuzz::{Damage, Outcome, rng, run_damaged};
use veilsum_protocol::{Enrolment, Upload};
use veilsum_sfss::Key;
use veilsum_task::Task;
use veilsum_validity::{Check, Error, Share, Verifier};

static TASK: LazyLock<Task> = LazyLock::new(|| {
    let text = "name = 't'\nstep = '1d'\ncolumns = { stream = 'id', time = 'day' }\nattributes.kind.range = [0, 1]\n\
                measures = { a = { range = [-5, 99], buckets = [7] }, b = { range = [3, 3] } }\n\
                consent = { kind = 'weight', max = 2, max_weight = 3, labels = ['x', 'y'] }";
    Task::parse(text).unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&number, edits)) = input.split_first() else { return };
    // Seven values pass, so no other number would damage anything.
    run_damaged(&[&[number % 7], edits].concat(), checks);
});

fn checks(damage: &Arc<Damage>) -> Outcome {
    let (task, scheme) = (&*TASK, TASK.checks()?.ok_or("trusted")?);
    let codes = [vec![1], task.consent().ok_or("no consent")?.codes("y=2")?].concat();
    let (mut device, enrolments) = Device::enrol(task, "a", &codes, &mut rng())?;
    let upload = device.upload(task, &[vec![(0, -5), (1, 99), (4, 7)], vec![(1, 3)]])?;
    let evidence = device.prove(task, &Upload::decode(&upload)?)?.ok_or("no evidence")?;

    let (mut verifiers, mut is_intact) = (Vec::new(), true);
    for (role, enrolment) in Role::BOTH.into_iter().zip(&enrolments) {
        let [sent, got] =
            [enrolment.expose().clone(), damage.pass(enrolment.expose())].map(|bytes| Enrolment::decode(&bytes));
        let (sent, got) = (sent?, got?);
        let [sent_supplement, supplement] =
            [&sent, &got].map(|own| own.supplement.as_ref().map_or(&[][..], |own| own.expose()));
        let key_len = task.tree_layouts().map(|layout| task.key_len(layout)).max().unwrap_or(1);
        let keys = task
            .tree_layouts()
            .zip(got.key.expose().chunks(key_len))
            .map(|(own, key)| Key::decode_with(&own.tree, key));
        verifiers.push(Verifier::new(scheme, role, &keys.collect::<Result<Vec<Key>, _>>()?, supplement)?);
        is_intact &= got.key.expose().starts_with(sent.key.expose()) && supplement == sent_supplement;
    }
    let judge = |[leaders, helpers]: [Result<Check, Error>; 2], is_intact: bool| -> Outcome {
        let share = leaders?.share()?;
        let got = Share(damage.pass(&share.0).try_into().map_err(|_| "length")?);
        let verdict = helpers?.judge(&got);
        assert_eq!(verdict.is_ok(), is_intact && got == share);
        Ok(verdict?)
    };
    judge([0, 1].map(|role| verifiers[role].check_enrolment(scheme)), is_intact)?;

    let (sent, got, got_evidence) =
        (Upload::decode(&upload)?, Upload::decode(&damage.pass(&upload))?, damage.pass(&evidence));
    let helpers_evidence = damage.pass(&got_evidence);
    if !got.runs.iter().all(|run| run.fits(task.schema())) {
        return verifiers[0].check_upload(scheme, &got.runs_to_check(), &got_evidence).map(drop).map_err(Into::into);
    }
    let checks = [(0, &got_evidence), (1, &helpers_evidence)]
        .map(|(role, evidence)| verifiers[role].check_upload(scheme, &got.runs_to_check(), evidence));
    judge(checks, got.runs == sent.runs && got_evidence == evidence && helpers_evidence == evidence)
}
