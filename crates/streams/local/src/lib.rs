//! Every role in one process: devices, the leader, the helper and the analyst.
//!
//! The servers take data under a deployment's rules and make their shares as it does. Only encoded messages pass between the roles.
//! Each engine is given its own keys and never the other's. The process as a whole does see
//! everything, so this is for trying tasks and queries, and protects nothing from its own user.
//!
//! ```
//! use veilsum_tabular::Source;
//! use veilsum_common::Silent;
//! use veilsum_common::time::now;
//! use veilsum_local::Deployment;
//! use veilsum_sql::Query;
//! use veilsum_task::Task;
//!
//! let task = Task::parse(r#"
//!     name = "meters"
//!     step = "1d"
//!     columns = { stream = "meter", time = "day" }
//!     measures.kwh = { decimals = 1, range = [0, 400] }
//! "#)?;
//! let query = Query::parse(&task, "SELECT SUM(kwh) FROM readings", now())?;
//! let file = Source::from_bytes("meters.csv", b"meter,day,kwh\na,2024-03-01,7.5\nb,2024-03-01,4\n".to_vec());
//!
//! let table = Deployment::load(&task, &[file], None, &Silent)?.answer(&query, &Silent)?;
//! assert_eq!(table.text(&table.rows()[0][0]), "11.5");
//! # Ok::<(), veilsum_common::Error>(())
//! ```

pub mod demo;
mod deployment;
mod sample;
mod server;

pub use deployment::Deployment;
pub use sample::read_sample;
