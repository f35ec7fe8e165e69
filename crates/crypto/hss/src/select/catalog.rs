//! The columns that a secret query may speak of, and their values.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::Error;
use crate::error::{invalid, quote, quote_some};
use veilsum_core::codec::{Reader, Writer};

/// The most values in all. A query has a ciphertext for each, in every clause.
pub(super) const MAX_VALUES: usize = 8192;

/// A record, as the place of its value in each column.
pub(crate) type Codes = Vec<u32>;

/// Names and values match whatever their case, their outer spaces and their Unicode form.
pub(crate) fn fold(text: &str) -> String {
    text.trim().nfkc().collect::<String>().to_lowercase()
}

/// Public columns, each with all the values that it can have.
#[derive(Clone, Debug)]
pub struct Catalog {
    columns: Vec<(String, Vec<String>)>,
    places: HashMap<String, usize>,
    codes: Vec<HashMap<String, u32>>,
}

impl Catalog {
    /// Makes a catalog from each column's name and values. Case and outer spaces do not tell two values apart.
    pub fn new(columns: Vec<(String, Vec<String>)>) -> Result<Catalog, Error> {
        let total: usize = columns.iter().map(|(_, values)| values.len()).sum();
        if total > MAX_VALUES {
            let cause = format!("the catalog has {total} values, and can have {MAX_VALUES}");
            return Err(invalid(cause, "leave out columns with many values, or put those into bands"));
        }
        if columns.is_empty() {
            return Err(invalid("the catalog is empty", "name at least one column or tag"));
        }
        let (mut places, mut codes) = (HashMap::new(), Vec::new());
        for (place, (name, values)) in columns.iter().enumerate() {
            if values.is_empty() || fold(name).is_empty() {
                return Err(invalid(
                    format!("the column {} has no name or no values", quote(name)),
                    "give it a name, and at least one value or row",
                ));
            }
            let mut known = HashMap::new();
            let repeated = values.iter().zip(0..).find(|&(value, code)| known.insert(fold(value), code).is_some());
            if let Some(twice) = repeated.map(|(value, _)| value).or(places.insert(fold(name), place).map(|_| name)) {
                return Err(invalid(format!("{} is listed twice", quote(twice)), "list it once, whatever its case"));
            }
            codes.push(known);
        }
        Ok(Catalog { columns, places, codes })
    }

    /// The catalog of some columns of a table, with the values that occur in them.
    pub fn of_table(header: &[String], rows: &[Vec<String>], columns: &[String]) -> Result<Catalog, Error> {
        let column = |name: &String| {
            let place = place_in(header, name)?;
            let mut values: HashMap<String, &str> = HashMap::new();
            for cell in rows.iter().filter_map(|row| row.get(place)) {
                values.entry(fold(cell)).or_insert(cell.trim());
            }
            let mut values: Vec<String> = values.into_values().map(String::from).collect();
            values.sort_unstable();
            Ok((header[place].clone(), values))
        };
        Catalog::new(columns.iter().map(column).collect::<Result<_, Error>>()?)
    }

    /// Each column's name and values.
    pub fn columns(&self) -> &[(String, Vec<String>)] {
        &self.columns
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.places.get(&fold(name)).copied()
    }

    pub(crate) fn place(&self, name: &str) -> Result<usize, Error> {
        self.find(name).ok_or_else(|| {
            let known = quote_some(self.columns.iter().map(|(name, _)| name.as_str()));
            invalid(format!("{} is not one of {known}", quote(name)), "correct the name, or add it to the public list")
        })
    }

    pub(crate) fn code(&self, column: usize, value: &str) -> Result<u32, Error> {
        let (name, values) = &self.columns[column];
        self.codes[column].get(&fold(value)).copied().ok_or_else(|| {
            let known = quote_some(values.iter().map(String::as_str));
            let cause = format!("the catalog has no value {} for {}, only {known}", quote(value), quote(name));
            invalid(cause, "correct the value, or start again from a catalog that has it")
        })
    }

    /// Where each of its columns is in a table.
    pub(crate) fn places_in(&self, header: &[String]) -> Result<Vec<usize>, Error> {
        self.columns.iter().map(|(name, _)| place_in(header, name)).collect()
    }

    pub(crate) fn write(&self, writer: &mut Writer) {
        writer.put(&self.columns);
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Catalog, Error> {
        Catalog::new(reader.get()?)
    }
}

fn place_in(header: &[String], name: &str) -> Result<usize, Error> {
    let places: Vec<usize> = (0..header.len()).filter(|&place| fold(&header[place]) == fold(name)).collect();
    match places[..] {
        [place] => Ok(place),
        [] => {
            let cause = format!(
                "there is no column {}; the headers are {}",
                quote(name),
                quote_some(header.iter().map(String::as_str))
            );
            Err(invalid(cause, "correct the name or the header"))
        }
        _ => Err(invalid(format!("several columns are headed {}", quote(name)), "rename all but one of them")),
    }
}
