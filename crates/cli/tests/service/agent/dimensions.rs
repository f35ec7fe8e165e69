//! Events with a secret category each.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{line, summing};
use crate::service::site::{FOLDERS, Site};

const SCREENS: &str = "dimensions.screen.values = ['home', 'cart']";

fn on_screen(screen: &str, id: &str, time: &str, value: u32) -> String {
    line(id, time, format!("{value}, \"screen\": \"{screen}\""))
}

#[test]
fn events_in_any_order_give_what_one_file_does() {
    let task = summing(&format!(
        "{SCREENS}\nmeasures.v.repeats = 'once'\nmeasures.top = {{ column = 'v', range = [0, 9], combine = 'max' }}\n\
         measures.visits = {{ range = [0, 99], combine = 'count', repeats = 'once' }}"
    ));
    let (site, mut rng) = (Site::running(&task), ChaCha8Rng::seed_from_u64(0));
    let mut event = || {
        let (screen, id) = (["home", "cart", ""][rng.random_range(0..3)], ["a", "b"][rng.random_range(0..2)]);
        let time = format!("0{} 1{}:00", rng.random_range(1..4), rng.random_range(0..2));
        on_screen(screen, id, &time, rng.random_range(0..3))
    };
    let lines = Vec::from_iter(std::iter::repeat_with(&mut event).take(60));
    let summaries = String::from_iter(lines.chunks(10).map(|some| site.feed(&some.concat(), &[]).stdout()));
    assert!(summaries.contains("revised"), "{summaries}");
    site.folder.write("all.jsonl", &lines.concat());
    let sql = "SELECT day(time), screen, SUM(v), SUM(top), SUM(visits), COUNT(*) FROM readings GROUP BY 1, 2";
    let expected = site.run(&["run", "task.toml", "all.jsonl", "--sql", sql, "--format", "csv"]).stdout();
    assert_eq!((site.query(sql).stdout(), expected.lines().count()), (expected.clone(), 10));
}

#[test]
fn a_category_counts_from_the_amendment_that_adds_it() {
    let site = Site::running(&summing(SCREENS));
    site.feed(&on_screen("cart", "a", "01", 1), &[]).stdout();
    site.feed(&on_screen("help", "a", "05", 2), &[]).assert_refused("veilsum amend");
    site.folder.write("new.toml", &summing(&SCREENS.replace("'home'", "'help', 'home'")));
    for folder in FOLDERS {
        site.run(&["amend", folder, "new.toml", "--from", "2020-01-05"]).stdout();
    }
    let lines = [("help", "05", 4), ("help", "01 09:00", 8), ("cart", "01 09:00", 16), ("home", "01", 32)];
    let ran = site.feed(&lines.map(|(screen, time, value)| on_screen(screen, "a", time, value)).concat(), &[]);
    ran.assert_refused("an earlier version of the task");
    assert_eq!(site.answer("SELECT screen, SUM(v) FROM readings GROUP BY 1 ORDER BY 1"), "cart,17 help,4 home,32");
}
