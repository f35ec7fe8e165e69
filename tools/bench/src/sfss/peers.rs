//! The baselines: the DPF of `fss-rs`, and Mastic from `prio`.

use fss_rs::dpf::{Dpf, DpfImpl};
use fss_rs::group::int::U64Group;
use fss_rs::prg::Aes128MatyasMeyerOseasPrg;
use fss_rs::{PointFn, Share};
use prio::field::Field64;
use prio::flp::types::Sum;
use prio::vdaf::mastic::{Mastic, MasticAggregationParam, MasticPrepareMessage};
use prio::vdaf::{Aggregatable, Aggregator, Client, Collector, PrepareTransition, Vdaf};
use prio::vidpf::VidpfInput;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Outcome, check};

const PAYLOAD: u64 = 41;

/// Party 0's keys for points of `BYTES` bytes, on the crate's fastest generator.
pub(super) struct FssKeys<const BYTES: usize> {
    dpf: DpfImpl<BYTES, 16, Aes128MatyasMeyerOseasPrg<16, 1, 2>>,
    keys: Vec<Share<16, U64Group>>,
    /// The first key's point, and party 1's key for it.
    first: ([u8; BYTES], Share<16, U64Group>),
}

impl<const BYTES: usize> FssKeys<BYTES> {
    pub(super) fn new(count: usize) -> Outcome<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let dpf = DpfImpl::new(Aes128MatyasMeyerOseasPrg::new(&[&rng.random(), &rng.random()]));
        let mut generate = || {
            let function = PointFn { alpha: rng.random(), beta: U64Group(PAYLOAD) };
            (function.alpha, dpf.r#gen(&function, [&rng.random(), &rng.random()]))
        };
        let (point, mut other) = generate();
        let keys = [other.clone()].into_iter().chain((1..count).map(|_| generate().1)).collect();
        other.s0s.remove(0);
        let peer = FssKeys { dpf, keys, first: (point, other) };

        let mut shares = [U64Group(0), U64Group(0)];
        peer.dpf.eval_point(false, &peer.keys[0], &point, &mut shares[0]);
        peer.dpf.eval_point(true, &peer.first.1, &point, &mut shares[1]);
        check("fss-rs eval_point", shares[0].0.wrapping_add(shares[1].0), PAYLOAD)?;
        Ok(peer)
    }

    /// Evaluates every key at one point.
    pub(super) fn eval_point(&self) -> u64 {
        self.keys.iter().fold(0, |sum, key| {
            let mut share = U64Group(0);
            self.dpf.eval_point(false, key, &self.first.0, &mut share);
            sum.wrapping_add(share.0)
        })
    }

    /// Room for [`FssKeys::full_eval`], once that has been checked.
    pub(super) fn full_eval_outputs(&self) -> Outcome<Vec<U64Group>> {
        let [outputs, others] = [(false, &self.keys[0]), (true, &self.first.1)].map(|(party, key)| {
            let mut outputs = vec![U64Group(0); 1 << (8 * BYTES)];
            self.dpf.full_eval(party, key, &mut outputs.iter_mut().collect::<Vec<_>>());
            outputs
        });
        let values = outputs.iter().zip(others).map(|(one, other)| one.0.wrapping_add(other.0)).enumerate();
        let point = self.first.0.iter().fold(0, |point, &byte| point << 8 | usize::from(byte));
        check("fss-rs full_eval", values.filter(|&(_, value)| value != 0).collect(), vec![(point, PAYLOAD)])?;
        Ok(outputs)
    }

    /// Evaluates every key at every point.
    pub(super) fn full_eval(&self, outputs: &mut [&mut U64Group]) {
        for key in &self.keys {
            self.dpf.full_eval(false, key, std::hint::black_box(outputs));
        }
    }
}

type Scheme = Mastic<Sum<Field64>>;

const CONTEXT: &[u8] = b"bench";
const VERIFY_KEY: [u8; 32] = [3; 32];

struct MasticReport {
    nonce: [u8; 16],
    public: <Scheme as Vdaf>::PublicShare,
    inputs: Vec<<Scheme as Vdaf>::InputShare>,
    /// What the two servers' exchange came to; making it is not timed.
    message: MasticPrepareMessage,
}

/// Reports of a 16-bit value under an 8-bit attribute, to be totalled for each of the 256.
pub(crate) struct MasticReports {
    scheme: Scheme,
    groups: MasticAggregationParam,
    reports: Vec<MasticReport>,
}

impl MasticReports {
    pub(crate) fn new(count: usize) -> Outcome<Self> {
        let scheme = Mastic::new(0xffff_0002, Sum::new(65_535)?, 8)?;
        let groups =
            MasticAggregationParam::new((0..=255).map(|group| VidpfInput::from_bytes(&[group])).collect(), true)?;
        let (mut rng, mut plain, mut reports) = (ChaCha8Rng::seed_from_u64(2), vec![0u64; 256], Vec::new());
        for _ in 0..count {
            let (group, value, nonce): (u8, u16, [u8; 16]) = rng.random();
            plain[usize::from(group)] += u64::from(value);
            let (public, inputs) = scheme.shard(CONTEXT, &(VidpfInput::from_bytes(&[group]), value.into()), &nonce)?;
            let prepare = |server: usize| {
                scheme.prepare_init(&VERIFY_KEY, CONTEXT, server, &groups, &nonce, &public, &inputs[server])
            };
            let message = scheme.prepare_shares_to_prepare_message(CONTEXT, &groups, [prepare(0)?.1, prepare(1)?.1])?;
            reports.push(MasticReport { nonce, public, inputs, message });
        }
        let peer = MasticReports { scheme, groups, reports };
        check("Mastic", peer.scheme.unshard(&peer.groups, [peer.aggregate(0)?, peer.aggregate(1)?], count)?, plain)?;
        Ok(peer)
    }

    /// One server's work on every report.
    pub(crate) fn aggregate(&self, server: usize) -> Outcome<<Scheme as Vdaf>::AggregateShare> {
        let mut total = self.scheme.aggregate_init(&self.groups);
        for MasticReport { nonce, public, inputs, message } in &self.reports {
            let (state, _) =
                self.scheme.prepare_init(&VERIFY_KEY, CONTEXT, server, &self.groups, nonce, public, &inputs[server])?;
            match self.scheme.prepare_next(CONTEXT, state, message.clone())? {
                PrepareTransition::Finish(output) => total.accumulate(&output)?,
                PrepareTransition::Continue(..) => return Err("Mastic took a second round".into()),
            }
        }
        Ok(total)
    }
}
