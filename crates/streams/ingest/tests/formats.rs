//! One table in every format, compression and encoding.

use std::io::{Cursor, Write};

use veilsum_common::Silent;
use veilsum_tabular::{Column, Source};

use crate::common::{assert_mentions, read};

const TASK: &str = "name = 't'\nstep = '1h'\nmeasures.v = { decimals = 3, range = [0, 5000] }\n[columns]\nstream = 'id'\ntime = 'at'\n";
const CSV: &str = "id,at,v\nŁódź,2024-03-01,1.234\n7,2024-03-01 01:00,2\n";
const EXPECTED: [&str; 2] = ["7 [] 2024-03-01T01:00:00+00:00 2.000", "Łódź [] 2024-03-01T00:00:00+00:00 1.234"];
const OBJECTS: &str = "{\"id\": \"Łódź\", \"at\": \"2024-03-01\", \"v\": 1.234, \"tags\": [1], \"x\": 1, \"x\": 2}\n\n\
                       {\"v\": 2, \"at\": 1709254800, \"id\": 7, \"more\": {\"w\": 3}}\n{\"id\": null, \"v\": null}\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// Cells are `t:` and text, `d:` and a date's number, `f:` and a formula, or a number.
fn workbook(sheets: &[&[&[&str]]]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let each = |spell: fn(usize) -> String| (0..sheets.len()).map(spell).collect::<String>();
    let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    add(
        "_rels/.rels",
        format!(
            "<Relationships><Relationship Id='w' Type='{kinds}/officeDocument' Target='xl/workbook.xml'/></Relationships>"
        ),
    );
    add(
        "xl/workbook.xml",
        format!(
            "<workbook xmlns:r='{kinds}'><sheets>{}</sheets></workbook>",
            each(|n| format!("<sheet name='S{n}' sheetId='{n}' r:id='r{n}'/>"))
        ),
    );
    let links = each(|n| format!("<Relationship Id='r{n}' Type='KINDS/worksheet' Target='worksheets/s{n}.xml'/>"));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{}</Relationships>", links.replace("KINDS", kinds)));
    add("xl/styles.xml", "<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='22'/></cellXfs></styleSheet>".into());
    let cell = |cell: &&str| match cell.split_once(':') {
        Some(("t", text)) => format!("<c t='inlineStr'><is><t>{text}</t></is></c>"),
        Some(("d", days)) => format!("<c s='1'><v>{days}</v></c>"),
        Some((_, formula)) => format!("<c><f>{formula}</f></c>"),
        None => format!("<c><v>{cell}</v></c>"),
    };
    for (number, rows) in sheets.iter().enumerate() {
        let rows: String =
            rows.iter().map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>())).collect();
        add(&format!("xl/worksheets/s{number}.xml"), format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"));
    }
    zip.finish().unwrap().into_inner()
}

const HEADER: &[&str] = &["t:id", "t:at", "t:v", "t:note"];

/// Its last time is a millisecond short of the hour.
const TABLE: &[&[&str]] =
    &[&["t:Export"], HEADER, &["t:Łódź", "d:45352", "1.234", "t:=1+1"], &["7", "d:45352.041666655", "2"]];

#[test]
fn every_format_gives_the_same_readings() {
    let (first, rest) = CSV.as_bytes().split_at(20);
    for file in [gzip(CSV.as_bytes()), [gzip(first), gzip(rest)].concat(), zstd::encode_all(CSV.as_bytes(), 1).unwrap()]
    {
        assert_eq!(read(TASK, &[&file], None).unwrap().readings, EXPECTED);
    }
    // The decimal mark is for numbers that someone has spelled.
    let task = format!("{TASK}decimal_mark = ','\nencoding = 'windows-1252'");
    for file in [OBJECTS.into(), gzip(OBJECTS.replace('\n', "\r\n").as_bytes()), workbook(&[&[&["t:About"]], TABLE])] {
        assert_eq!(read(&task, &[&file], None).unwrap().readings, EXPECTED);
    }
    let nested = read(&TASK.replace("{ decimals", "{ column = 'more.w', decimals"), &[OBJECTS.as_bytes()], None);
    assert_eq!(nested.unwrap().readings, ["7 [] 2024-03-01T01:00:00+00:00 3.000"]);
}

#[test]
fn a_damaged_or_ambiguous_file_is_refused_with_its_cause() {
    let packed = gzip(CSV.repeat(9).as_bytes());
    let cases = [
        (packed[..packed.len() - 9].to_vec(), "cut short"),
        (zstd::encode_all(&vec![b'\n'; 80 << 20][..], 1).unwrap(), "64 MiB"),
        (OBJECTS[..OBJECTS.len() - 3].into(), "line 4: the line is not one JSON object"),
        (OBJECTS.replace("\"x\"", "\"v\"").into(), "comes twice"),
        (b"[{\"id\": 1}]".into(), "JSON array"),
        (workbook(&[TABLE, TABLE]), "both have the table's columns"),
        (workbook(&[&[HEADER, &["7", "d:45352", "f:1+1"]]]), "row 2, column \"v\": the formula"),
        (workbook(&[&[HEADER, &["12345678901234567", "d:45352", "1"]]]), "lost digits"),
    ];
    for (file, cause) in cases {
        assert_mentions(&read(TASK, &[&file], None).unwrap_err(), &["1.csv", cause]);
    }
}

#[test]
fn text_is_in_utf8_unless_a_mark_or_the_task_says_otherwise() {
    let (polish, unmarked) =
        (encoding_rs::WINDOWS_1250.encode(CSV).0, Vec::from_iter(CSV.encode_utf16().flat_map(u16::to_le_bytes)));
    for (file, label) in [(&*polish, "windows-1250"), (&unmarked, "utf-16le")] {
        assert_mentions(&read(TASK, &[file], None).unwrap_err(), &["--encoding", "`encoding`"]);
        let marked = format!("\u{feff}{CSV}");
        assert_eq!(
            read(&format!("{TASK}encoding = '{label}'"), &[file, marked.as_bytes()], None).unwrap().readings,
            EXPECTED
        );
    }
    assert_mentions(&read(&format!("{TASK}encoding = 'polish'"), &[&polish], None).unwrap_err(), &["not an encoding"]);
    assert_eq!(read(TASK, &[b"id,at,v,n\xe9\n7,2024-03-01 01:00,2,\xa3\n"], None).unwrap().readings, EXPECTED[..1]);
}

#[test]
fn a_column_is_replaced_in_any_format() {
    let replaced = |file: Vec<u8>, encoding| {
        let source = Source::from_bytes("f", file).or_encoding(encoding).unwrap();
        let mut out = Vec::new();
        Column::read(&source, "id", "", &Silent).unwrap().replace(&["p", "q"], &mut out, &Silent).unwrap().unwrap();
        String::from_utf8(out).unwrap()
    };
    assert_eq!(replaced(gzip(CSV.as_bytes()), None), "id,at,v\np,2024-03-01,1.234\nq,2024-03-01 01:00,2\n");
    assert_eq!(
        replaced(OBJECTS.into(), None),
        OBJECTS.replace("Łódź", "p").replace(": 7,", ": \"q\",").replace("\n\n", "\n")
    );
    assert_eq!(
        replaced(workbook(&[TABLE]), None),
        "Export,,,\nid,at,v,note\np,2024-03-01,1.234,'=1+1\nq,2024-03-01T01:00:00,2,\n"
    );
    // The second byte of this letter is the delimiter's.
    assert_eq!(replaced(encoding_rs::SHIFT_JIS.encode("a|id\nポ|x\n").0.into(), Some("shift_jis")), "a|id\nポ|p\n");
}
