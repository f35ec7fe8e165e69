//! Formulas, as programs and as queries over a catalog.

#![no_main]

use std::sync::LazyLock;

use veilsum_fuzz::rng;
use veilsum_hss::search::Search;
use veilsum_hss::{Backend, Catalog, Formula, Parameters, SecretKey};

static KEY: LazyLock<SecretKey> =
    LazyLock::new(|| SecretKey::generate(Parameters::new(Backend::Paillier), &mut rng()).unwrap().0);

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&KEY), |text: &str| {
    let Ok(formula) = Formula::parse(text) else { return };
    drop(formula.compile());
    let column = |name: &str, values: [&str; 2]| (name.to_owned(), values.map(String::from).into());
    let catalog = Catalog::new(vec![column("a", ["no", "yes"]), column("b", ["1", "2.5"])]).unwrap();
    drop(Search::new(&KEY, &catalog, &formula, 1, 1, &mut rng()));
});
