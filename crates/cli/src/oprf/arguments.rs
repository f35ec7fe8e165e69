//! `veilsum pseudonymize`, and the commands under `veilsum oprf`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum, value_parser};
use veilsum_party::Address;

use crate::output::Format;
use crate::service::arguments::{address, duration};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Encrypt one block under a key that no server has, with every role in this process
    #[command(after_help = "Example:\n  veilsum oprf run --key 000102030405060708090a0b0c0d0e0f \\\n    \
                            --block 00112233445566778899aabbccddeeff --servers 3 --threshold 2")]
    Run(Run),
    /// Make a key, one-time material, and the folders of the dealer, the servers and a first client
    #[command(after_help = "Example:\n  veilsum oprf deal --servers 3 --threshold 2 --dir trial")]
    Deal(Deal),
    /// Make more one-time material, which running servers take in by themselves
    #[command(after_help = "Example:\n  veilsum oprf refill trial/dealer --count 50000 --dir trial")]
    Refill {
        /// The dealer's folder
        folder: PathBuf,
        /// Where to write it, under server-N/incoming
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        material: Material,
    },
    /// Run a server, until SIGTERM or Ctrl-C
    #[command(after_help = "Example:\n  veilsum oprf serve trial/server-1")]
    Serve {
        /// The server's folder
        folder: PathBuf,
    },
    /// Show the material that is left and how many days it will last, as a running server or a client sees it
    #[command(after_help = "Example:\n  veilsum oprf status trial/client")]
    Status {
        /// A server's or a client's folder
        folder: PathBuf,
        /// How to print it
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
    },
    /// Have a client keep its pseudonyms, so that an id spends material only once
    #[command(subcommand, after_help = "Example:\n  veilsum oprf cache on trial/client")]
    Cache(Cache),
    /// Make another client's secret, and its public card
    #[command(after_help = "Example:\n  veilsum oprf setup committee.toml --dir billing --name billing")]
    Setup {
        /// The deployment's committee.toml
        committee: PathBuf,
        /// Where to make the folder
        #[arg(long)]
        dir: PathBuf,
        /// What operators will know it by
        #[arg(long)]
        name: String,
    },
    /// Have a server answer a client, or change that client's limit
    #[command(after_help = "Example:\n  veilsum oprf trust trial/server-1 billing/card.toml --per-day 5000")]
    Trust {
        /// The server's folder
        folder: PathBuf,
        /// The client's card.toml
        card: PathBuf,
        /// The pseudonyms that it may have from this server in a day, each of which could be a guess at an id
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        per_day: u32,
    },
    /// Have a server stop answering a client
    #[command(after_help = "Example:\n  veilsum oprf revoke trial/server-1 --client billing")]
    Revoke {
        /// The server's folder
        folder: PathBuf,
        /// The name on the client's card
        #[arg(long, value_name = "NAME")]
        client: String,
    },
}

#[derive(Subcommand)]
pub(crate) enum Cache {
    /// Keep pseudonyms from now on; whoever takes the folder can then test guesses at their ids
    #[command(after_help = "Example:\n  veilsum oprf cache on trial/client")]
    On {
        /// The client's folder
        client: PathBuf,
    },
    /// Erase every pseudonym that the folder holds, and keep no more
    #[command(after_help = "Example:\n  veilsum oprf cache off trial/client")]
    Off {
        /// The client's folder
        client: PathBuf,
    },
    /// Erase the pseudonyms of some ids
    #[command(after_help = "Example:\n  veilsum oprf cache forget trial/client MAC000002 MAC000017")]
    Forget {
        /// The client's folder
        client: PathBuf,
        /// The ids, as they are in the files
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Backend {
    /// Shared S-box tables, for AES alone and for bulk work
    Tables,
    /// Threshold encryption on LWE, for any circuit
    Lwe,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Bits {
    /// The highest bit of the first byte
    HighFirst,
    /// The lowest bit of the last byte
    LowFirst,
}

#[derive(Args)]
pub(crate) struct Size {
    /// The number of servers, from 2 to 10
    #[arg(long, value_name = "T")]
    pub(crate) servers: u8,
    /// How many of them suffice, from 2
    #[arg(long, value_name = "t")]
    pub(crate) threshold: u8,
}

#[derive(Args)]
pub(crate) struct Run {
    /// The key; with --circuit, leave it out if the circuit has none
    #[arg(long, value_name = "HEX", required_unless_present = "circuit")]
    pub(crate) key: Option<String>,
    /// The block
    #[arg(long, value_name = "HEX")]
    pub(crate) block: String,
    #[command(flatten)]
    pub(crate) size: Size,
    /// The servers that take part, such as 1,3 [default: the first ones]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    pub(crate) quorum: Vec<u8>,
    /// How they compute
    #[arg(long, value_enum, default_value_t = Backend::Lwe)]
    pub(crate) backend: Backend,
    /// A circuit in the old Bristol format or in Bristol Fashion, in place of AES-128
    #[arg(long, value_name = "FILE")]
    pub(crate) circuit: Option<PathBuf>,
    /// Which of its inputs is the key, or 0 for none [default: 2 in the old format and 1 in Fashion]
    #[arg(long, value_name = "N", requires = "circuit")]
    pub(crate) key_input: Option<usize>,
    /// Which bit a number's first wire is [default: high-first in the old format and low-first in Fashion]
    #[arg(long, value_enum, requires = "circuit")]
    pub(crate) bit_order: Option<Bits>,
}

#[derive(Args)]
pub(crate) struct Material {
    /// The evaluations for each quorum [default: 10000 with tables and 100 with lwe]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(crate) count: Option<u32>,
    /// What the material is for
    #[arg(long, value_enum, default_value_t = Backend::Tables)]
    pub(crate) backend: Backend,
    /// Only for these servers, such as 1,3 [default: for every quorum]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    pub(crate) quorum: Vec<u8>,
}

#[derive(Args)]
pub(crate) struct Deal {
    #[command(flatten)]
    pub(crate) size: Size,
    /// Where to make the folders
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// Where a server is reached, once for each in order [default: 127.0.0.1:7711 and up]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) address: Vec<Address>,
    /// The pseudonyms that the first client may have from each server in a day
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(1..))]
    pub(crate) per_day: u32,
    #[command(flatten)]
    pub(crate) material: Material,
}

#[derive(Args)]
pub(crate) struct Pseudonymize {
    /// A client's folder, from `veilsum oprf deal` or `veilsum oprf setup`
    pub(crate) client: PathBuf,
    /// Tables, folders of them, or - for standard input
    #[arg(required = true)]
    pub(crate) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) encoding: crate::files::Encoding,
    /// The header of the column to replace
    #[arg(long, value_name = "NAME")]
    pub(crate) column: String,
    /// A new file to write, or for several the folder to put them in [default: standard output]
    #[arg(long, value_name = "PATH")]
    pub(crate) out: Option<PathBuf>,
    /// Turn the folder's cache on, for later runs too, as `veilsum oprf cache on` does
    #[arg(long)]
    pub(crate) cache: bool,
    /// Take ids that look like pseudonyms, p and 32 hexadecimal digits, but are none
    #[arg(long)]
    pub(crate) look_alike_ids: bool,
    /// How the servers compute; both give the same pseudonyms
    #[arg(long, value_enum, default_value_t = Backend::Tables)]
    pub(crate) backend: Backend,
    /// Use only these servers, such as 1,3 [default: any that answer]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    pub(crate) quorum: Vec<u8>,
    /// How long to keep trying while too few servers answer
    #[arg(long, value_name = "LENGTH", default_value = veilsum_common::defaults::RETRY_FOR, value_parser = duration)]
    pub(crate) retry_for: Duration,
}
