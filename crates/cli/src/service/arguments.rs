//! The commands of a deployment.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Subcommand};
use veilsum_common::Error;
use veilsum_folder::Party;
use veilsum_party::Address;

use super::agent::Agent;
use super::devices::{Erase, Upload, Withdraw};
use super::makers::{Profile, Voucher};
use crate::arguments::Asking;
use crate::output::Format;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make the folders of a leader, a helper, a gateway and an analyst, for a trial on one machine
    #[command(after_help = "Example:\n  veilsum deploy task.toml --dir trial")]
    Deploy(Deploy),
    /// Run the leader or the helper, until SIGTERM or Ctrl-C
    #[command(after_help = "Example:\n  veilsum serve trial/leader")]
    Serve {
        /// The server's folder
        folder: PathBuf,
    },
    /// Enrol devices, encrypt their readings, and send them
    #[command(after_help = "Example:\n  veilsum upload trial/devices readings.csv --streams homes.csv")]
    Upload(Upload),
    /// Run a gateway on JSON lines from standard input or MQTT, and send each round once it has ended
    #[command(after_help = "Example:\n  veilsum agent trial/devices --streams homes.csv \\\n    \
                            --mqtt mqtt://localhost --topic 'meters/#'")]
    Agent(Agent),
    /// Ask the servers a query
    #[command(after_help = "Example:\n  veilsum query trial/analyst --epsilon 1 \\\n    \
                            --sql \"SELECT SUM(kwh) FROM readings WHERE time >= '2026-03-02' AND time < '2026-03-09'\"\n\n\
                            A task in exact mode takes no --epsilon.")]
    Query(Query),
    /// Show what is left of each period's privacy budget, for a task in dp mode
    #[command(after_help = "Example:\n  veilsum budget trial/analyst")]
    Budget(Budget),
    /// Keep a query's rows for each day, week or month, and read them at no cost
    #[command(subcommand, after_help = "Start with: veilsum view add --help")]
    View(super::views::Command),
    /// Show a running server's state, and the queries that run or wait
    #[command(after_help = "Example:\n  veilsum status trial/leader")]
    Status {
        /// The server's folder
        folder: PathBuf,
        /// How to print it
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
    },
    /// Stop a query that runs or waits, on both servers
    #[command(after_help = "Example:\n  veilsum cancel trial/leader 3fa94c01d2")]
    Cancel {
        /// The folder of either server
        folder: PathBuf,
        /// The query's id, as `veilsum status` shows it
        id: String,
    },
    /// Take a stream out of the totals from some round on
    #[command(after_help = "Example:\n  veilsum withdraw trial/devices --stream H07 --from 2026-03-01")]
    Withdraw(Withdraw),
    /// Take a stream out of every round, and off the disks of the gateway and both servers
    #[command(after_help = "Example:\n  veilsum erase trial/devices --stream H07")]
    Erase(Erase),
    /// Write the task and the servers' keys to a file, for devices that encrypt for themselves
    #[command(after_help = "Example:\n  veilsum profile trial/devices --out meter.profile")]
    Profile(Profile),
    /// Let one device enrol itself, and print the voucher for that
    #[command(after_help = "Example:\n  veilsum voucher trial/devices --stream H07 --key 3fa9...01d2")]
    Voucher(Voucher),
    /// In exact mode, let the changes that are held now count, once both operators have run this
    #[command(after_help = "Example:\n  veilsum admit trial/leader\n  veilsum admit trial/helper")]
    Admit {
        /// The running server's folder
        folder: PathBuf,
    },
    /// Add categories, attributes or measures to the task, or widen a range, once both operators have run this
    #[command(after_help = "Example:\n  veilsum amend trial/leader new-task.toml --from 2026-07-01\n  \
                            veilsum amend trial/helper new-task.toml --from 2026-07-01")]
    Amend {
        /// The running server's folder
        folder: PathBuf,
        /// The whole new task file, the same for both operators
        new_task: PathBuf,
        /// When the new version starts: after every stored round, and in dp mode at the start of a period
        #[arg(long, value_name = "TIME")]
        from: String,
    },
    /// Make one party's secrets and its public card
    #[command(after_help = "Example:\n  veilsum setup helper task.toml --dir helper --address helper.example.org:7702")]
    Setup(Setup),
    /// Trust other parties' cards
    #[command(after_help = "Example:\n  veilsum trust helper leader.card devices.card analyst.card")]
    Trust {
        /// Your own folder
        folder: PathBuf,
        /// Copies of their card.toml
        #[arg(required = true)]
        cards: Vec<PathBuf>,
    },
    /// Make a server refuse an analyst, a gateway's enrolments, or a device, for good
    #[command(after_help = "Example:\n  veilsum revoke trial/leader --stream H07")]
    Revoke(Revoke),
    /// Give a server a new key for enrolments; devices find it by themselves
    #[command(after_help = "Example:\n  veilsum rotate trial/helper --overlap 1d")]
    Rotate {
        /// The server's folder
        folder: PathBuf,
        /// How long older keys go on working
        #[arg(long, value_name = "LENGTH", default_value = "7d", value_parser = duration)]
        overlap: Duration,
    },
    /// Copy a server's database to a new file, while it runs or not
    #[command(after_help = "Example:\n  veilsum backup trial/leader leader-monday.db")]
    Backup {
        /// The server's folder
        folder: PathBuf,
        /// The copy, which is as secret as the server
        file: PathBuf,
    },
    /// Put a backup in place of a stopped server's database
    #[command(after_help = "Example:\n  veilsum restore trial/leader leader-monday.db")]
    Restore {
        /// The server's folder
        folder: PathBuf,
        /// What `veilsum backup` wrote
        file: PathBuf,
    },
    /// After both servers were restored, answer queries without the gateways that have not uploaded since
    #[command(after_help = "Example:\n  veilsum resume trial/leader")]
    Resume {
        /// The leader's folder
        folder: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct Deploy {
    /// The task file; `veilsum init` drafts one
    pub(crate) task: PathBuf,
    /// Where to make the four folders
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// Where the leader is reached
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7701", value_parser = address)]
    pub(crate) leader: Address,
    /// Where the helper is reached
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7702", value_parser = address)]
    pub(crate) helper: Address,
    /// For a task with consent, a request that the analyst may make; may be repeated [default: any]
    #[arg(long = "request", value_name = "VALUE", allow_hyphen_values = true)]
    pub(crate) requests: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Setup {
    /// Which party you are
    #[arg(value_parser = party())]
    pub(crate) party: Party,
    /// The task file, which every party must have alike
    pub(crate) task: PathBuf,
    /// The folder to make
    #[arg(long)]
    pub(crate) dir: PathBuf,
    /// Where a server is reached, as HOST:PORT
    #[arg(long, value_name = "ADDR", value_parser = address, required_if_eq_any = [("party", "leader"), ("party", "helper")])]
    pub(crate) address: Option<Address>,
    /// What audit logs and revocations call you [default: the kind of party]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// A request that an analyst may make, an interval such as 10..40, or * for any; may be repeated
    #[arg(long = "request", value_name = "VALUE", allow_hyphen_values = true)]
    pub(crate) requests: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Query {
    /// The analyst's folder
    pub(crate) folder: PathBuf,
    #[command(flatten)]
    pub(crate) asking: Asking,
    /// In dp mode, pay again for a question that was answered before, and get the data as it now is
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Leave out the note on the rounds in which later changes will be held
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// How long to keep trying while a server is down or busy
    #[arg(long, value_name = "LENGTH", default_value = "3s", value_parser = duration)]
    pub(crate) retry_for: Duration,
}

#[derive(Args)]
pub(crate) struct Budget {
    /// The analyst's folder
    pub(crate) folder: PathBuf,
    /// List the queries and what each spent, in place of the periods
    #[arg(long)]
    pub(crate) queries: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub(crate) format: Format,
    /// How long to keep trying while a server is down or busy
    #[arg(long, value_name = "LENGTH", default_value = "3s", value_parser = duration)]
    pub(crate) retry_for: Duration,
}

#[derive(Args)]
#[command(group = ArgGroup::new("whom").required(true))]
pub(crate) struct Revoke {
    /// The server's folder
    pub(crate) folder: PathBuf,
    /// The name on an analyst's card
    #[arg(long, value_name = "NAME", group = "whom")]
    pub(crate) analyst: Option<String>,
    /// The name on a gateway's card; the devices that it has enrolled go on
    #[arg(long, value_name = "NAME", group = "whom")]
    pub(crate) devices: Option<String>,
    /// A device's stream id; for a composite one, give this for each part
    #[arg(long, value_name = "ID", group = "whom")]
    pub(crate) stream: Vec<String>,
    /// At the leader, also drop the device's readings from this time on
    #[arg(long, value_name = "TIME", conflicts_with_all = ["analyst", "devices"])]
    pub(crate) from: Option<String>,
}

fn party() -> impl TypedValueParser<Value = Party> {
    let named = |name: String| Party::ALL.into_iter().find(|party| party.name() == name).ok_or("no such party");
    PossibleValuesParser::new(Party::ALL.map(Party::name)).try_map(named)
}

pub(crate) fn address(text: &str) -> Result<Address, Error> {
    text.parse()
}

pub(crate) fn duration(text: &str) -> Result<Duration, Error> {
    veilsum_common::time::duration(text).map(|micros| Duration::from_micros(micros.unsigned_abs()))
}
