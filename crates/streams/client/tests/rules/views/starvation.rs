//! Warnings that the budget will not pay for a view.

use veilsum_common::time::DAY;
use veilsum_protocol::Inquiry;

use super::{DAILY, DP, Desk, WEEKLY};

impl Desk {
    fn warnings(&self) -> String {
        self.views.warnings(&self.site).join("\n")
    }

    fn warnings_for(&self, inquiry: Inquiry) -> String {
        let analyst = self.site.servers.analyst();
        self.views.warnings_for(&self.site, &analyst.preview(&self.site, inquiry).unwrap()).join("\n")
    }
}

#[test]
fn a_query_is_warned_exactly_if_it_takes_what_a_view_still_needs() {
    let desk = Desk::new(DP);
    assert_eq!(desk.warnings_for(desk.sum(90, "1")), "");
    desk.add("days", DAILY, "0.6", 80).unwrap();
    assert_eq!(
        [desk.warnings(), desk.warnings_for(desk.sum(70, "1")), desk.warnings_for(desk.sum(85, "0.4"))],
        [""; 3]
    );
    let warning = "after this query, the budget from 2000-03-23T00:00:00+00:00 until 2000-04-02T00:00:00+00:00 has too \
                   little left for the view \"days\", so buckets will be left out";
    assert_eq!(desk.warnings_for(desk.sum(85, "0.400000001")), warning);
    let mut explain = desk.sum(85, "0.5");
    explain.sql.insert_str(0, "EXPLAIN ");
    assert_eq!(desk.warnings_for(explain), warning);

    // One bucket of the current period is still to come.
    desk.refresh("days");
    assert_eq!(desk.warnings_for(desk.sum(90, "0.4")), "");
    desk.site.ask(desk.sum(90, "0.41")).unwrap();
    assert!(desk.warnings().starts_with("the budget from 2000-04-02"));
    assert_eq!(desk.warnings_for(desk.sum(90, "0.41")), "", "a repeated question takes nothing");
    desk.site.servers.pass(DAY);
    assert!(desk.refresh_by(&desk.site, "days").problem.is_some());
    assert_eq!(desk.warnings(), "");
}

#[test]
fn adding_a_view_warns_of_what_is_spent_and_of_the_other_views() {
    let desk = Desk::new(DP);
    assert!(!desk.add("days", DAILY, "0.6", None).unwrap().contains("too little"));
    assert!(
        desk.add("weeks", WEEKLY, "0.6", 140).unwrap().contains("too little left for the views \"days\", \"weeks\"")
    );
    desk.views.remove("weeks").unwrap();
    desk.site.ask(desk.sum(50, "0.9")).unwrap();
    assert!(desk.add("past", WEEKLY, "0.3", 0).unwrap().contains("too little left for the view \"past\""));
    desk.site.servers.network.lock().unwrap().faults = 1.0;
    assert!(desk.warnings().starts_with("it is not known"));
}

#[test]
fn the_lifetime_ends_a_view_where_the_warning_says() {
    for (privacy, sql) in [("lifetime = 4", DAILY), ("lifetime = 4", WEEKLY), ("lifetime = 2, delta = 1e-6", WEEKLY)] {
        let desk = Desk::new(&DP.replace(" }", &format!(", {privacy} }}")));
        let notes = desk.add("view", sql, "1", 91).unwrap();
        let (_, end) = notes.split_once("lifetime pays for the view \"view\" only until about ").unwrap();
        desk.site.servers.pass(60 * DAY);
        assert!(desk.refresh_by(&desk.site, "view").problem.is_some());
        assert!(desk.notes("view").contains(&format!("the rounds from {end} until")), "{end}: {}", desk.notes("view"));
    }
}

#[test]
fn a_query_about_other_periods_is_warned_if_the_lifetime_would_not_finish_the_next_one() {
    let desk = Desk::new(&DP.replace(" }", ", lifetime = 2 }"));
    desk.add("days", DAILY, "1", 98).unwrap();
    assert_eq!(desk.warnings_for(desk.sum(5, "0.8")), "");
    assert!(desk.warnings_for(desk.sum(5, "0.9")).ends_with("only until about 2000-04-21T00:00:00+00:00"));
}
