//! The progress bar, which appears on a terminal once the work has taken a moment.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use veilsum_common::{Progress, Stage};

const DELAY: Duration = Duration::from_millis(400);
const TEMPLATE: &str = "{prefix:>10} [{bar:40}] {percent:>3}%  {eta} left";

pub(crate) struct Bar {
    start: Instant,
    shown: Mutex<Option<(Stage, ProgressBar)>>,
}

impl Bar {
    pub(crate) fn new() -> Bar {
        Bar { start: Instant::now(), shown: Mutex::new(None) }
    }
}

impl Progress for Bar {
    fn report(&self, stage: Stage, done: u64, total: u64) {
        let Ok(mut shown) = self.shown.lock() else { return };
        if self.start.elapsed() < DELAY {
            return;
        }
        // A bar clears its line when it is dropped.
        shown.take_if(|(shown, _)| *shown != stage);
        let (_, bar) = shown.get_or_insert_with(|| {
            let name = match stage {
                Stage::Reading => "reading",
                Stage::Encrypting => "encrypting",
                Stage::Sending => "sending",
                Stage::Answering => "answering",
                Stage::Dealing => "dealing",
                Stage::Evaluating => "evaluating",
                Stage::Writing => "writing",
                _ => "working",
            };
            let style = ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
            (stage, ProgressBar::new(total).with_style(style.progress_chars("=> ")).with_prefix(name))
        });
        bar.set_position(done);
    }
}

/// For work whose progress is not known here. It clears its line when it is dropped.
pub(crate) fn spinner(what: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(what);
    spinner.enable_steady_tick(DELAY);
    spinner
}
