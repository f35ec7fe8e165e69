//! Every file of `veilsum hss`, with its checksum mended after the damage.

#![no_main]

use std::sync::LazyLock;

use sha2::{Digest as _, Sha256};
use veilsum_fuzz::{Damage, Outcome, rng};
use veilsum_hss::feed::{Digest, Subscription};
use veilsum_hss::search::{Query, Reply, Search};
use veilsum_hss::vault::{Lock, Release, Vault};
use veilsum_hss::*;

const CHECKSUM_BYTES: usize = 8;

type Reading = Box<dyn Fn(&[u8]) -> Result<(), Error> + Send + Sync>;

/// Each file, and what is done with it. Evaluation is left out, as it is too slow.
static FILES: LazyLock<Vec<(Vec<u8>, Reading)>> = LazyLock::new(|| {
    [Backend::InsecurePaperDdh, Backend::Paillier].into_iter().flat_map(|of| files(of).unwrap()).collect()
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&FILES), |input: &[u8]| {
    let Some((&choice, edits)) = input.split_first() else { return };
    let (file, read) = &FILES[usize::from(choice) % FILES.len()];
    let damaged = Damage::new(&[&[0], edits].concat()).pass(&file[..file.len() - CHECKSUM_BYTES]);
    drop(read(&[&damaged, &Sha256::digest(&damaged)[..CHECKSUM_BYTES]].concat()));
});

fn file<T>(bytes: &[u8], read: impl Fn(&[u8]) -> Result<T, Error> + Send + Sync + 'static) -> (Vec<u8>, Reading) {
    (bytes.to_vec(), Box::new(move |bytes| read(bytes).map(drop)))
}

fn files(backend: Backend) -> Outcome<Vec<(Vec<u8>, Reading)>> {
    let (parameters, mut job, rng) = (Parameters::new(backend), Job::new(b""), &mut rng());
    job.accuracy = Accuracy::Failure(0.5);
    let (secret, servers) = &*Box::leak(Box::new(SecretKey::generate(parameters, rng)?));
    let (public, formula) = (secret.public(), Formula::parse("a")?);
    let (header, rows) = (vec!["a".to_owned()], ["yes", "no", "yes"].map(|cell| vec![cell.to_owned()]));
    let (catalog, program) = (Catalog::of_table(&header, &rows, &header)?, formula.compile()?);

    let inputs = secret.encrypt(&[("a", true)], rng)?;
    let subscriptions = Subscription::new(secret, &header, &formula, 1, rng)?;
    let (search, queries) = Search::new(secret, &catalog, &formula, 1, 3, rng)?;
    let (vault, locks) = Vault::seal(secret, &catalog, &formula, 1, b"text", rng)?;
    let work = |side: usize| {
        let (key, ledger) = (&servers[side], &mut Ledger::new(&servers[side]));
        Outcome::Ok((
            Evaluator::new(key, &inputs[side], [&program])?.evaluate(&program, &job, ledger)?,
            subscriptions[side].digest(key, std::slice::from_ref(&header), job.accuracy)?,
            queries[side].answer(key, &header, &rows)?,
            locks[side].release(key, &[("a", "yes")], &job, &mut Ledger::new(key))?,
        ))
    };
    let ((share, digest, reply, release), other) = (work(0)?, &*Box::leak(Box::new(work(1)?)));
    let (search_file, vault_file, own) = (search.encode(), vault.encode(), &*Box::leak(Box::new(work(0)?)));
    let mut agreement = Agreement::new(Role::Leader, Parameters::new(Backend::InsecurePaperDdh), rng)?;
    let (opening, helper) = (agreement.turn(None)?.message, Agreement::new(Role::Helper, agreement.parameters(), rng)?);
    Ok(vec![
        file(&public.encode(), PublicKey::decode),
        file(secret.encode().expose(), SecretKey::decode),
        file(servers[0].encode().expose(), ServerKey::decode),
        file(&Ledger::new(&servers[0]).encode(), |bytes| Ledger::decode(&servers[0], bytes)),
        file(agreement.encode().expose(), Agreement::decode),
        file(&opening.unwrap_or_default(), move |bytes| Agreement::decode(helper.encode().expose())?.turn(Some(bytes))),
        file(&inputs[0].encode(), |bytes| Inputs::decode(public, bytes)),
        file(subscriptions[0].encode().expose(), |bytes| Subscription::decode(public, bytes)),
        file(queries[0].encode().expose(), |bytes| Query::decode(public, bytes)),
        file(locks[0].encode().expose(), |bytes| Lock::decode(public, bytes)),
        file(&share.encode(), |bytes| Share::decode(bytes)?.combine(&other.0)),
        file(&digest.encode(), |bytes| Digest::decode(bytes)?.combine(&other.1)),
        file(search_file.expose(), |bytes| Search::decode(bytes)?.read(&own.2, &other.2)),
        file(&reply.encode(), move |bytes| search.read(&Reply::decode(bytes)?, &other.2)),
        file(&vault_file, |bytes| Vault::decode(bytes)?.open(&own.3, &other.3)),
        file(&release.encode(), move |bytes| vault.open(&Release::decode(bytes)?, &other.3)),
    ])
}
