//! `veilsum oprf`, but for its servers.

#[allow(dead_code)]
use crate::common::{Folder, Ran};

const FIPS: &str = "--key 000102030405060708090a0b0c0d0e0f --block 00112233445566778899aabbccddeeff";

fn oprf(folder: &Folder, line: &str) -> Ran {
    folder.veilsum(&Vec::from_iter(["oprf"].into_iter().chain(line.split(' '))))
}

#[test]
fn run_prints_the_block_of_fips_197() {
    for more in ["3 --threshold 2", "5 --threshold 3 --backend tables --quorum 5,2,3"] {
        let ran = oprf(&Folder::new(), &format!("run {FIPS} --servers {more}"));
        assert_eq!(ran.stdout(), "69c4e0d86a7b0430d8cdb78070b4c55a\n");
    }
}

#[test]
fn run_takes_a_circuit_in_any_wire_order() {
    let folder = Folder::new();
    // The first wire of the first input, and not the first wire of the second.
    folder.write("c.txt", "2 6\n2 2 2\n1 1\n\n1 1 2 4 INV\n2 1 0 4 5 AND\n");
    let run = |more: &str| oprf(&folder, &format!("run --servers 2 --threshold 2 --circuit c.txt {more}"));
    assert_eq!(run("--key 1 --block 2").stdout(), "1\n");
    assert_eq!(run("--key 1 --block 2 --key-input 2").stdout(), "0\n");
    assert_eq!(run("--key 2 --block 1 --bit-order high-first").stdout(), "1\n");
    run("--key 4 --block 1").assert_refused("--key is too large");
    run("--key 1 --block 1 --key-input 0").assert_refused("has no key");
    run("--key 1 --block 1 --backend tables").assert_refused("AES-128 alone");
    folder.write("c.txt", "2 6\n2 2 2\n1 1\n\n1 1 2 4 INV\n2 1 0 9 5 AND\n");
    run("--key 1 --block 1").assert_refused("c.txt: line 6");
}

#[test]
fn wrong_arguments_are_refused_before_anything_is_made() {
    let folder = Folder::new();
    let cases = [
        ("run --key 00 --block 00 --servers 3 --threshold 2", "--key has 2 digits"),
        ("run --key zz --block 00 --servers 3 --threshold 2", "not hexadecimal"),
        ("run --key 00 --block 00 --servers 3 --threshold 1", "no threshold of 1"),
        ("deal --dir d --servers 11 --threshold 2", "2 to 10 servers"),
        ("deal --dir d --servers 10 --threshold 5", "for 252 quorums"),
        ("deal --dir d --servers 3 --threshold 2 --quorum 1,1", "no quorum"),
        ("deal --dir d --servers 2 --threshold 2 --address a:1", "given 1 time"),
        ("deal --dir d --servers 2 --threshold 2 --address a:1 --address A:1", "two servers have"),
        ("serve d", "not the folder of a server"),
        ("refill d --dir d", "not the folder of the dealer"),
    ];
    for (line, cause) in cases.iter() {
        oprf(&folder, line).assert_refused(cause);
    }
    oprf(&folder, "run --block 00 --servers 3 --threshold 2").assert_misused("--key");
    assert!(!folder.path("d").exists());
}

#[test]
fn two_deployments_do_not_mix() {
    let folder = Folder::new();
    for dir in ["a", "b"] {
        oprf(&folder, &format!("deal --servers 2 --threshold 2 --count 1 --dir {dir}")).stdout();
    }
    oprf(&folder, "deal --servers 2 --threshold 2 --dir a").assert_refused("is not empty");
    oprf(&folder, "refill a/dealer --dir b").assert_refused("another dealer");
    oprf(&folder, "trust a/server-1 b/client --per-day 1").assert_refused("for other servers");
    oprf(&folder, "setup a/client/committee.toml --dir c --name client").stdout();
    oprf(&folder, "trust a/server-1 c/card.toml --per-day 1").assert_refused("another client is trusted as");
    oprf(&folder, "revoke a/server-1 --client nobody").assert_refused("no client");
}
