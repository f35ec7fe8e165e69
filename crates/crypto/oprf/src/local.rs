//! Every role in one process. Each server gets only its own key, and the bytes that it would be sent.

use rand_core::TryCryptoRng;

use crate::{Batch, Dealer, Error, Evaluation, Material, Protocol, Quorum, Step, combine, split};

/// Deals material under `key`, has `quorum` evaluate up to a preprocessing batch of `blocks`, and returns the outputs.
pub fn run<R>(protocol: &Protocol, quorum: Quorum, key: &[u8], blocks: &[u8], rng: &mut R) -> Result<Vec<u8>, Error>
where
    R: TryCryptoRng + ?Sized,
{
    let dealer = Dealer::with_key(quorum.committee(), key, rng)?;
    let batch = Batch { items: 0..u32::try_from(protocol.count_blocks(blocks)?).unwrap_or(u32::MAX), context: &[] };
    let parcels = dealer.deal(protocol, quorum, batch.items.end, rng)?;
    let keys = dealer.server_keys().filter(|key| quorum.members().any(|member| member == key.number()));
    let servers = keys.zip(parcels).zip(split(protocol, quorum, blocks, rng)?);
    let steps = servers.map(|((key, parcel), share)| {
        Evaluation::begin(&key, protocol, Material::open(&key, &parcel)?, &batch, share.expose(), rng)
    });
    let mut steps: Vec<Step> = steps.collect::<Result<_, _>>()?;
    loop {
        let (evaluations, sent): (Vec<Option<Evaluation>>, Vec<Vec<u8>>) =
            steps.into_iter().map(|step| (step.next, step.bytes)).unzip();
        let sent: Vec<&[u8]> = sent.iter().map(Vec::as_slice).collect();
        let Some(evaluations) = evaluations.into_iter().collect::<Option<Vec<Evaluation>>>() else {
            return combine(protocol, quorum, &sent);
        };
        let step = |(own, evaluation): (usize, Evaluation)| evaluation.step(&[&sent[..own], &sent[own + 1..]].concat());
        steps = evaluations.into_iter().enumerate().map(step).collect::<Result<_, _>>()?;
    }
}
