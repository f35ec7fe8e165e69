//! Replacing a column, and leaving every other byte.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use veilsum_tabular::{Column, Source};

fn replaced(bytes: &[u8]) -> Result<(Vec<u8>, Vec<String>), String> {
    let source = Source::from_bytes("f", bytes.to_vec());
    let column =
        Column::read(&source, "id", "--column", &veilsum_common::Silent).map_err(|problem| problem.to_string())?;
    let (replacements, mut out): (Vec<String>, _) =
        ((0..column.values().len()).map(|n| format!("p{n}")).collect(), vec![]);
    column.replace(&replacements, &mut out, &veilsum_common::Silent).unwrap().unwrap();
    Ok((out, column.notes()))
}

#[test]
fn only_the_columns_cells_change() {
    let cases = [
        ("id\n7\n007\n7", "id\np0\np1\np0"),
        ("\u{feff}a, ID ,b\r\n 1.50 ,  x ,=1\r\n\r\n2,x,\r\n", "\u{feff}a, ID ,b\r\n 1.50 ,p0,=1\r\n\r\n2,p0,\r\n"),
        ("a;id\r\"1;\r2\";\"x\"\"y\"\r3;x\"y\r", "a;id\r\"1;\r2\";\"p0\"\r3;p0\r"),
        ("id,a\ne\u{301},1\n\u{e9},2\n\"two\nlines\",3\n", "id,a\np0,1\np0,2\n\"p1\",3\n"),
        ("a,id\n", "a,id\n"),
        ("id,kind,v,\nx,sub,1\ny,id,2\n", "id,kind,v,\np0,sub,1\np1,id,2\n"),
    ];
    for (before, after) in cases {
        assert_eq!(replaced(before.as_bytes()), Ok((after.into(), vec![])), "{before:?}");
    }
    assert_eq!(replaced(b"id,a\nb,\xa3\n").unwrap().0, b"id,a\np0,\xa3\n");
}

#[test]
fn what_is_left_is_counted() {
    let (out, notes) = replaced(b"Report\nid,a\nx,1\n,2\nid,a\ny,3\n").unwrap();
    assert_eq!(out, b"Report\nid,a\np0,1\n,2\nid,a\np1,3\n");
    let left = ["1 row above the header", "1 repeated header", "1 empty cell"];
    assert_eq!(notes, left.map(|left| format!("f: left {left} unchanged")));
}

#[test]
fn a_file_in_which_an_id_could_slip_through_is_refused() {
    let cases = [
        ("a,id\n1,x\n2,3,y\n", "line 3"),
        ("id,a,id\nx,1,x\n", "both headed"),
        ("a,b\n1,2\n", "no column"),
        ("id\nb\u{fffd}\n", "--encoding"),
        ("id,,a\nx,,1\nid,u,2\ny,v,3\n", "could be the header too"),
        ("id,a\nx,1\na,id\n2,y\n", "in another order"),
        ("id,a\nx,\"1\ny,2\n", "never closed"),
    ];
    for (file, cause) in cases {
        assert!(replaced(file.as_bytes()).is_err_and(|error| error.contains(cause)), "{file:?}");
    }
}

#[test]
fn ids_that_may_be_outside_the_column_get_a_warning() {
    let warnings = |file: &'static str| {
        Column::read(&Source::from_bytes("f", file), "id", "", &veilsum_common::Silent).unwrap().warnings()
    };
    assert!(warnings("id,n\nx,\"a\ny,b\nz,\"c\n")[0].contains("line 2 has a quoted cell"));
    assert!(warnings("a,id\n1,x\na;id\n2;y\n")[0].contains("line 1 comes before"));
    assert!(warnings("id,n\nx,1\n").is_empty());
}

#[test]
fn random_files_keep_their_bytes_in_every_encoding_and_across_blocks() {
    let others = [
        "",
        "v",
        " v ",
        "\"a,b\"",
        "\"a\"\"\r\nb\"",
        "\"\n\"x",
        "5\"",
        "\u{10a}\u{220a}\u{2c00}",
        "\u{1f600}",
        "\"\r\"",
    ];
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for seed in 0..9 {
        let (mut rng, place) = (ChaCha8Rng::seed_from_u64(seed), seed as usize / 3);
        let row = |cells: Vec<&str>, id: &str, end: &str| {
            let mut cells: Vec<String> = cells.into_iter().map(String::from).collect();
            cells.insert(place, id.into());
            cells.join(",") + end
        };
        let mut files = [(); 2].map(|()| format!("\u{feff}{}", row(vec!["a", "b"], "id", "\n")));
        for number in 0..9000 {
            let cells = vec![*others.choose(&mut rng).unwrap(), others.choose(&mut rng).unwrap()];
            let (end, quote) =
                (["\n", "\r\n", "\r", "\n\r\n"][rng.random_range(0..4)], ["", "\""][rng.random_range(0..2)]);
            for (file, stem) in files.iter_mut().zip(["meter \u{10a}", "p"]) {
                *file += &row(cells.clone(), &format!("{quote}{stem}{}{quote}", number % 700), end);
            }
        }
        let [before, after] = files.map(|file| encodings[seed as usize % 3](&file));
        assert!(replaced(&before).unwrap().0 == after, "{seed}");
    }
}
