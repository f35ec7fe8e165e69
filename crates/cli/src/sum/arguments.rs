//! The commands under `veilsum sum`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use veilsum_party::Address;

use crate::output::Format;
use crate::service::arguments::{address, duration};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add up a file's rows, each as a party of its own, with every role in this process
    #[command(after_help = "Example:\n  veilsum sum run wards.csv --scheme pairwise --drop north")]
    Run(Run),
    /// Make the folders of an aggregator and all its parties, for a trial on one machine
    #[command(after_help = "Example:\n  veilsum sum deploy group.toml --dir trial")]
    Deploy {
        /// The group's file
        group: PathBuf,
        /// Where to make the folders
        #[arg(long)]
        dir: PathBuf,
        /// Where the aggregator is reached
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7703", value_parser = address)]
        aggregator: Address,
    },
    /// Run the aggregator, until SIGTERM or Ctrl-C
    #[command(after_help = "Example:\n  veilsum sum serve trial/aggregator")]
    Serve {
        /// The aggregator's folder
        folder: PathBuf,
    },
    /// Send a party's vectors, one round for each row, and stay until they are counted
    #[command(after_help = "Example:\n  veilsum sum send trial/parties/north north.csv")]
    Send(Send),
    /// Print the totals that a running aggregator has
    #[command(after_help = "Example:\n  veilsum sum totals trial/aggregator --format csv")]
    Totals {
        /// The aggregator's folder
        folder: PathBuf,
        /// Only this round's; fails if it has none
        #[arg(long, allow_hyphen_values = true)]
        label: Option<String>,
        /// How to print them; notes always go to standard error
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
    },
    /// Show a running aggregator's epoch and whom it waits for, or what a party has spent
    #[command(after_help = "Example:\n  veilsum sum status trial/aggregator")]
    Status {
        /// The aggregator's folder, or a party's
        folder: PathBuf,
        /// How to print it
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
    },
    /// Show what a group's terms come to: committees, bytes, noise and budget
    #[command(after_help = "Example:\n  veilsum sum check group.toml")]
    Check {
        /// The group's file, or a party's folder to see what it has spent too
        group: PathBuf,
        /// How to print the figures
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
    },
    /// Make one party's or the aggregator's secrets, and its public card
    #[command(after_help = "Example:\n  veilsum sum setup group.toml --dir north --party north")]
    #[command(group = ArgGroup::new("owner").required(true))]
    Setup {
        /// The group's file, which all must have alike
        group: PathBuf,
        /// The folder to make
        #[arg(long)]
        dir: PathBuf,
        /// Which party you are
        #[arg(long, value_name = "NAME", group = "owner")]
        party: Option<String>,
        /// If you are the aggregator, where you are reached, as HOST:PORT
        #[arg(long, value_name = "ADDR", value_parser = address, group = "owner")]
        aggregator: Option<Address>,
    },
    /// Trust the others' cards, and print the group's fingerprint once all are there
    #[command(after_help = "Example:\n  veilsum sum trust north aggregator.card south.card west.card")]
    Trust {
        /// Your own folder
        folder: PathBuf,
        /// Copies of their card.toml
        cards: Vec<PathBuf>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Scheme {
    /// DIPSAUCE, which can finish without some parties
    Pairwise,
    /// SLAP, whose rounds cost a party the same in any group
    Lattice,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Rounding {
    Error,
    Allow,
}

impl From<Rounding> for veilsum_common::rounding::Rounding {
    fn from(rounding: Rounding) -> Self {
        match rounding {
            Rounding::Error => Self::Error,
            Rounding::Allow => Self::Allow,
        }
    }
}

#[derive(Args)]
pub(crate) struct Run {
    /// A table with a header, and for each party its id and its values; or - for standard input
    pub(crate) vectors: PathBuf,
    /// The column of the parties' ids [default: the first that is no value]
    #[arg(long, value_name = "HEADER")]
    pub(crate) id: Option<String>,
    /// A column of values; repeat it for each [default: all but the ids]
    #[arg(long = "column", value_name = "HEADER")]
    pub(crate) columns: Vec<String>,
    #[command(flatten)]
    pub(crate) encoding: crate::files::Encoding,
    /// How vectors are masked
    #[arg(long, value_enum, required_unless_present = "group")]
    pub(crate) scheme: Option<Scheme>,
    /// Fixed-point decimals [default: as many as the file has, up to 9]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=18))]
    pub(crate) decimals: Option<u32>,
    /// Whether to refuse rounding that zeroes a column or moves its total [default: error, or as the group's file says]
    #[arg(long, value_enum)]
    pub(crate) rounding: Option<Rounding>,
    /// The lowest and highest value [default: those in the file]
    #[arg(long, value_name = "LOW,HIGH", allow_hyphen_values = true)]
    pub(crate) range: Option<String>,
    /// Parties that get their keys and then send nothing
    #[arg(long, value_name = "ID,ID", allow_hyphen_values = true)]
    pub(crate) drop: Vec<String>,
    /// Make the totals differentially private towards any one party; needs --range
    #[arg(long, value_name = "E", requires = "range", allow_negative_numbers = true)]
    pub(crate) epsilon: Option<f64>,
    /// The fraction of the parties that may work with the aggregator [default: 0.5]
    #[arg(long, value_name = "FRACTION", allow_negative_numbers = true)]
    pub(crate) corrupt: Option<f64>,
    /// The file's decimal mark, where it does not show it
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    pub(crate) decimal_mark: Option<String>,
    /// Take the scheme and all other terms from a group's file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scheme", "decimals", "range", "epsilon", "corrupt", "decimal_mark"])]
    pub(crate) group: Option<PathBuf>,
    /// Have a dealer make the lattice scheme's keys
    #[arg(long)]
    pub(crate) dealer: bool,
    /// How to print the totals; notes always go to standard error
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub(crate) format: Format,
}

#[derive(Args)]
pub(crate) struct Send {
    /// The party's folder
    pub(crate) folder: PathBuf,
    /// A table with a header, and for each round its label and the values; or - for standard input
    pub(crate) vectors: PathBuf,
    #[command(flatten)]
    pub(crate) encoding: crate::files::Encoding,
    /// For a group that uses drand: a relay's URL, or a file that will hold a relay's reply
    #[arg(long, value_name = "URL|FILE")]
    pub(crate) relay: Option<String>,
    /// How long to keep trying an aggregator or a relay that is down or busy
    #[arg(long, value_name = "LENGTH", default_value = "1m", value_parser = duration)]
    pub(crate) retry_for: Duration,
    /// The longest to wait for the other parties, for each row [default: no limit]
    #[arg(long, value_name = "LENGTH", value_parser = duration)]
    pub(crate) timeout: Option<Duration>,
}
