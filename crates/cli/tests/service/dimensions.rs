//! A dimension, from `init` to a query, among real processes.

use crate::common::Folder;
use crate::service::site::{FOLDERS, Site};

const EVENTS: &str = "user,at,screen,ms\na,2024-01-01 09:00,home,1\na,2024-01-01 09:05,cart,2\na,2024-01-01 09:09,Home,4\n\
                      b,2024-01-01 12:00,home,8\nb,2024-01-01 12:30,,16\n";
const BY_SCREEN: &str = "SELECT screen, SUM(ms) AS ms, COUNT(*) AS n FROM readings GROUP BY screen";

#[test]
fn a_drafted_dimension_is_uploaded_queried_and_amended() {
    let folder = Folder::new();
    folder.write("events.csv", EVENTS);
    let draft = folder.veilsum(&["init", "events.csv", "--dimension=screen", "--combine=sum", "--step=1d"]).stdout();
    let task = format!("{draft}\n[privacy]\nmode = 'exact'\nmin_streams = 2\n");
    let site = Site::running(&task);
    let upload = |file: &str| {
        site.folder.write("events.csv", file);
        site.run(&["upload", "d/devices", "events.csv"])
    };
    upload(EVENTS).stdout();
    let first_day = "screen,ms,n\ncart,2,1\nhome,13,2\n,16,1\n";
    assert_eq!(site.query(BY_SCREEN).stdout(), first_day);
    assert_eq!(site.run(&["run", "task.toml", "events.csv", "--sql", BY_SCREEN, "--format=csv"]).stdout(), first_day);

    let later = "user,at,screen,ms\na,2024-02-01 09:00,help,3\nb,2024-02-01 09:00,home,5\n";
    upload(later).assert_refused("veilsum amend");
    site.folder.write("new.toml", &task.replace("\"cart\",", "\"cart\", \"help\","));
    for folder in FOLDERS {
        site.run(&["amend", folder, "new.toml", "--from", "2024-02-01"]).stdout();
    }
    upload(later).stdout();
    assert_eq!(site.query(BY_SCREEN).stdout(), "screen,ms,n\ncart,2,1\nhelp,3,1\nhome,18,3\n,16,1\n");
}
