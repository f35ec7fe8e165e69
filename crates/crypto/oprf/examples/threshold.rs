//! Three senders each encrypt a random contribution, and two of three servers open only the XOR of them all.

use getrandom::SysRng;
use veilsum_core::codec::{Decode, DecodeWith, Encode};
use veilsum_oprf::threshold::{self, Ciphertext, Context, KeyShare, PartialDecryption, PublicKey};
use veilsum_oprf::{Committee, Error, Quorum};

const LABEL: &[u8] = b"the draw of Monday";
const SENDERS: [&[u8]; 3] = [b"north", b"south", b"west"];

/// Checks each ciphertext's proof, adds them up, and decrypts in part. The inbox has one message from each of
/// [`SENDERS`], whom the transport has authenticated.
fn serve(share: &mut KeyShare, key: &PublicKey, quorum: Quorum, inbox: &[Vec<u8>]) -> Result<Vec<u8>, Error> {
    let receive = |place: usize| {
        let context = Context { sender: SENDERS[place], label: LABEL };
        Ciphertext::decode_with((key, context), &inbox[place]).map(Ciphertext::into_sum)
    };
    let mut sum = receive(0)?;
    for place in 1..SENDERS.len() {
        sum.add(&receive(place)?)?;
    }
    Ok(share.decrypt(quorum, &sum, &mut SysRng)?.encode())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let committee = Committee::new(3, 2)?;
    let (key, mut shares) = threshold::deal(committee, &mut SysRng)?;

    let (mut inbox, mut plain) = (Vec::new(), 0);
    for sender in SENDERS {
        let contribution = getrandom::u64()?;
        inbox.push(key.encrypt(Context { sender, label: LABEL }, &contribution.to_be_bytes(), &mut SysRng)?.encode());
        plain ^= contribution;
    }

    let quorum = committee.quorum(&[1, 3])?;
    let first = PartialDecryption::decode(&serve(&mut shares[0], &key, quorum, &inbox)?)?;
    let third = PartialDecryption::decode(&serve(&mut shares[2], &key, quorum, &inbox)?)?;
    assert_eq!(threshold::combine(&[first, third])?.expose(), &plain.to_be_bytes());
    println!("the servers {quorum} opened {plain:016x}, from ciphertexts of {} bytes", inbox[0].len());
    Ok(())
}
