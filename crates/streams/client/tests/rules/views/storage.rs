//! A view's file.

use std::path::PathBuf;

use veilsum_client::Views;
use veilsum_common::ErrorKind;

use super::{DAILY, DP, Desk};
use crate::rules::site::EXACT;

fn path(desk: &Desk, name: &str) -> PathBuf {
    desk.folder.path().join(format!("views/{name}.view"))
}

#[test]
fn a_file_that_is_cut_anywhere_in_its_last_lines_is_completed_for_free() {
    let desk = Desk::new(DP);
    desk.add("days", DAILY, "1", 97).unwrap();
    let defined = std::fs::read(path(&desk, "days")).unwrap().len();
    desk.refresh("days");
    let (whole, rows) = (std::fs::read(path(&desk, "days")).unwrap(), desk.rows("days"));
    for len in (defined..whole.len()).step_by(37).chain([whole.len() - 1]) {
        // A power cut can leave zeros where the last write was to go.
        std::fs::write(path(&desk, "days"), [&whole[..len], &vec![0; len % 2 * 999]].concat()).unwrap();
        assert!(rows.starts_with(&desk.rows("days")) && desk.refresh("days") > 0);
        assert_eq!(std::fs::read(path(&desk, "days")).unwrap(), whole);
    }
    desk.views.remove("days").unwrap();
    desk.add("again", DAILY, "1", 97).unwrap();
    assert_eq!((desk.refresh("again"), desk.rows("again"), desk.spent()), (2, rows, vec![0.2]));
}

#[test]
fn a_damaged_view_is_refused_and_does_not_stop_the_others() {
    let desk = Desk::new(EXACT);
    desk.site.upload("a", &[(96, 123), (97, 456), (98, 789)]);
    for name in ["a", "b"] {
        desk.add(name, DAILY, "", 96).unwrap();
    }
    desk.refresh("a");
    let text = std::fs::read_to_string(path(&desk, "a")).unwrap();
    let without_a_line = String::from_iter(text.split_inclusive('\n').filter(|line| !line.contains("\"456\"")));
    for damaged in [text.replace("\"456\"", "\"457\""), without_a_line, text.replace("SUM", "AVG"), String::new()] {
        std::fs::write(path(&desk, "a"), damaged).unwrap();
        assert!(desk.views.read("a").unwrap_err().cause().ends_with("a.view is damaged"));
    }
    let all = desk.views.refresh_all(&desk.site, &mut desk.site.servers.rng()).unwrap();
    assert_eq!((all[0].problem.as_ref().unwrap().kind(), all[1].buckets), (ErrorKind::Storage, 3));
    let list = desk.views.list().unwrap();
    assert!(list.rows().len() == 1 && list.notes()[0].contains("damaged"));
    desk.views.remove("a").unwrap();
    assert_eq!(desk.views.names().unwrap(), ["b"]);
}

#[test]
fn a_view_of_another_task_or_from_a_later_release_is_refused() {
    let (desk, other) = (Desk::new(EXACT), Desk::new(DP));
    desk.add("days", DAILY, "", None).unwrap();
    let foreign = Views::new(other.site.servers.analyst(), &desk.folder.path().join("views"));
    assert!(foreign.read("days").unwrap_err().cause().contains("another task"));

    let json = r#"{"version":2,"shape":"new"}"#;
    std::fs::write(path(&desk, "days"), format!("{} {json}\n", &blake3::hash(json.as_bytes()).to_hex()[..16])).unwrap();
    assert_eq!(desk.views.read("days").unwrap_err().fix(), "upgrade veilsum");
}

#[test]
fn a_file_of_version_1_is_read_and_continued() {
    let desk = Desk::new(DP);
    desk.add("days", DAILY, "1", None).unwrap();
    std::fs::write(path(&desk, "days"), include_str!("version-1.view")).unwrap();
    assert_eq!(desk.rows("days"), "2000-04-02,-347986,-1169764,473792");
    assert!(desk.notes("days").contains("the budget could not pay"));
    assert_eq!(desk.refresh("days"), 8);
}

#[test]
fn a_name_cannot_leave_the_folder_or_steer_a_terminal() {
    let desk = Desk::new(EXACT);
    for name in ["", "../up", "a/b", "a.b", "-a", "Days", "é", "a\x1b[2J", &"a".repeat(65)] {
        let refusal = desk.add(name, DAILY, "", None).unwrap_err();
        assert!(refusal.cause().contains("cannot be a view's name") && !refusal.cause().contains('\x1b'));
        assert!(desk.views.read(name).is_err() && desk.views.remove(name).is_err());
    }
    assert_eq!(desk.folder.path().read_dir().unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_a_view() {
    use std::os::unix::fs::PermissionsExt;
    let desk = Desk::new(EXACT);
    desk.add("days", DAILY, "", None).unwrap();
    desk.refresh("days");
    let modes = [desk.folder.path().join("views"), path(&desk, "days")];
    assert_eq!(modes.map(|path| path.metadata().unwrap().permissions().mode() & 0o777), [0o700, 0o600]);
}
