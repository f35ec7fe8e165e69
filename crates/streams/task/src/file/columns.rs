//! The `[columns]` section.

use serde::Deserialize;
use veilsum_common::Error;
use veilsum_common::fixed_point::DecimalMark;
use veilsum_common::text::tidy;

use crate::{Columns, Layout, Measure, RepeatedHour, TimeMarks};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ColumnsSection {
    stream: Option<Texts>,
    stream_from: Option<StreamFrom>,
    time: Option<Texts>,
    time_format: Option<String>,
    time_marks: Option<TimeMarks>,
    #[serde(default)]
    layout: LayoutName,
    decimal_mark: Option<DecimalMark>,
    #[serde(default)]
    repeated_hour: RepeatedHour,
    missing: Option<Texts>,
    encoding: Option<String>,
    ignore: Option<Texts>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a header or a value in quotes, or a list of them")]
pub(super) enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Texts {
    pub(super) fn into_list(self) -> Vec<String> {
        match self {
            Texts::One(text) => vec![text],
            Texts::Several(texts) => texts,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StreamFrom {
    FileName,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LayoutName {
    #[default]
    Long,
    Wide,
    Slots,
}

pub(super) fn columns(section: ColumnsSection, measures: &[Measure]) -> Result<Columns, Error> {
    let list = |texts: Option<Texts>| texts.map_or_else(Vec::new, Texts::into_list);
    let stream = list(section.stream);
    if stream.is_empty() == section.stream_from.is_none() {
        let cause =
            if stream.is_empty() { "`stream` lists no column" } else { "it has both `stream` and `stream_from`" };
        let fix = "name the column that identifies a stream, or else set stream_from = \"file_name\" if each file is one stream";
        return Err(Error::new(cause, fix));
    }
    let layout = layout(section.layout, section.time)?;
    if !matches!(layout, Layout::Long { .. })
        && measures.len() > 1
        && measures.iter().any(|measure| measure.filter.is_empty())
    {
        let cause = "in this layout a row holds one measure";
        return Err(Error::new(cause, "keep one measure, or give each its rows with `where`"));
    }
    let ColumnsSection { time_format, time_marks, decimal_mark, repeated_hour, encoding, .. } = section;
    let (missing, ignore) = (list(section.missing).iter().map(|text| tidy(text)).collect(), list(section.ignore));
    Ok(Columns { stream, layout, time_marks, missing, encoding, time_format, decimal_mark, repeated_hour, ignore })
}

fn layout(name: LayoutName, time: Option<Texts>) -> Result<Layout, Error> {
    match (name, time) {
        (LayoutName::Long, Some(Texts::One(time))) => Ok(Layout::Long { time, time_of_day: None }),
        (LayoutName::Long, Some(Texts::Several(headers))) => {
            let [time, time_of_day] = <[String; 2]>::try_from(headers).map_err(|_| {
                Error::new("`time` lists other than two columns", "name one column, or the dates' and then the times'")
            })?;
            Ok(Layout::Long { time, time_of_day: Some(time_of_day) })
        }
        (LayoutName::Long, None) => Err(Error::new(
            "`time` is missing",
            "add time = \"HEADER\", or layout = \"wide\" if each time has its own column",
        )),
        (LayoutName::Wide, None) => Ok(Layout::Wide),
        (LayoutName::Wide, _) => Err(Error::new(
            "the wide layout takes its times from the headers",
            "remove `time`, or set layout = \"slots\" if each row is a day",
        )),
        (LayoutName::Slots, Some(Texts::One(date))) => Ok(Layout::Slots { date }),
        (LayoutName::Slots, _) => {
            Err(Error::new("the layout of slots needs one column of dates", "name it with time = \"HEADER\""))
        }
    }
}
