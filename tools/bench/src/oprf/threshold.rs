//! Encryption under a public key with threshold decryption, beside a whole AES block under the dealer's secret key.

use getrandom::SysRng;
use veilsum_core::codec::{DecodeWith, Encode};
use veilsum_oprf::Committee;
use veilsum_oprf::threshold::{Ciphertext, Context, combine, deal};

use crate::report::Report;
use crate::timing::{fastest, once};
use crate::{Outcome, check};

const TRIALS: usize = 9;
const CONTEXT: Context<'_> = Context { sender: b"sender", label: b"sum" };

/// `block_ns` is a server's time for one block under `lwe`.
pub(super) fn table(report: &Report, block_ns: f64) -> Outcome {
    let rows = [16, 1024].into_iter().map(|len| row(len, block_ns)).collect::<Outcome<_>>()?;
    let header = [
        "message, B",
        "ciphertext, kB",
        "encrypt, ms",
        "check, ms",
        "add, ms",
        "partial decryption, ms",
        "an AES block under lwe, ms",
    ];
    report.table("Encryption under a public key, 2-of-3", &header, rows);
    Ok(())
}

fn row(len: usize, block_ns: f64) -> Outcome<Vec<String>> {
    let (quorum, message) = (Committee::new(3, 2)?.quorum(&[1, 2])?, vec![0x5a; len]);
    let (key, mut shares) = deal(quorum.committee(), &mut SysRng)?;
    let [sent, other] = [&message, &vec![0xff; len]].map(|message| key.encrypt(CONTEXT, message, &mut SysRng));
    let (sent, other) = (sent?.encode(), other?.into_sum());
    let mut sum = Ciphertext::decode_with((&key, CONTEXT), &sent)?.into_sum();
    sum.add(&other)?;
    let partials = [shares[0].decrypt(quorum, &sum, &mut SysRng)?, shares[1].decrypt(quorum, &sum, &mut SysRng)?];
    check("the sum", combine(&partials)?.expose(), &vec![0xa5; len])?;

    // A proof takes a random number of attempts, so the fastest encryption would flatter it.
    let encryptions = 4 * TRIALS;
    let encrypt_ns: f64 = (0..encryptions).map(|_| once(|| key.encrypt(CONTEXT, &message, &mut SysRng)).1).sum();
    let times = [
        encrypt_ns / encryptions as f64,
        fastest(TRIALS, || Ciphertext::decode_with((&key, CONTEXT), &sent)),
        fastest(TRIALS, || sum.add(&other)),
        fastest(TRIALS, || shares[0].decrypt(quorum, &sum, &mut SysRng)),
        block_ns,
    ];
    let sizes = [len.to_string(), format!("{:.0}", sent.len() as f64 / 1e3)];
    Ok(sizes.into_iter().chain(times.map(|ns| format!("{:.2}", ns / 1e6))).collect())
}
