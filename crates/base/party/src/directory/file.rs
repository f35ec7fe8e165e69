//! The names of the files that more than one product has, or that tell the products' directories apart.

/// The task, which marks a directory of the SQL service.
pub const TASK: &str = "task.toml";
/// The group, which marks a directory of a sum.
pub const GROUP: &str = "group.toml";
/// The list of servers, which marks a directory of pseudonyms.
pub const COMMITTEE: &str = "committee.toml";
/// The public key, which marks a directory of homomorphic secret sharing.
pub const PUBLIC_KEY: &str = "public.key";
/// What the party is, and its limits.
pub const SETTINGS: &str = "settings.toml";
/// The party's secret keys.
pub const SECRETS: &str = "secrets.toml";
/// What the party hands to the others.
pub const CARD: &str = "card.toml";
/// The others' cards, and the party's revocations.
pub const TRUST: &str = "trust.toml";
/// A server's TLS certificate chain.
pub const CERTIFICATE: &str = "tls.crt";
/// A server's TLS key.
pub const TLS_KEY: &str = "tls.key";
/// A second certificate that a server may have, for a name that browsers use.
pub const PUBLIC_CERTIFICATE: &str = "public.crt";
/// That certificate's key.
pub const PUBLIC_TLS_KEY: &str = "public.key";
/// What a server's operator shows for the status and the metrics.
pub const TOKEN: &str = "operator.token";
/// The party's database.
pub const DATABASE: &str = "veilsum.db";
