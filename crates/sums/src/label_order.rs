//! The order in which a party takes its labels. The aggregator sees it, and a file may be sorted by its values.

/// Sorts `rows` by their labels, if those have a sure order: they are the same text but for one whole number, or but
/// for numbers that begin with a year. Other labels, such as names of days, stay in the order that the parties have
/// agreed on. Sorting those could part a party that has several to send from one that sends them as they come.
pub fn sort_by_label<T>(rows: &mut [(String, T)]) {
    if have_sure_order(rows.iter().map(|(label, _)| label.as_str())) {
        rows.sort_by(|(one, _), (other, _)| rank(one).cmp(&rank(other)));
    }
}

/// The first of `labels` in the order of [`sort_by_label`], if they have a sure one.
pub(crate) fn earliest<'a>(labels: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    labels.clone().min_by_key(|label| rank(label)).filter(|_| have_sure_order(labels))
}

fn rank(label: &str) -> (Vec<(usize, &str)>, &str) {
    (Form::of(label).numbers, label)
}

fn have_sure_order<'a>(labels: impl Iterator<Item = &'a str>) -> bool {
    let forms: Vec<Form<'_>> = labels.map(Form::of).collect();
    let Some(first) = forms.first().filter(|first| forms.iter().all(|form| form.texts == first.texts)) else {
        return false;
    };
    let varies = |&place: &usize| forms.iter().any(|form| form.numbers[place] != first.numbers[place]);
    let begins_with_year = |form: &Form<'_>| form.numbers.first().is_some_and(|&(digits, _)| digits == 4);
    (0..first.numbers.len()).filter(varies).count() == 1 || forms.iter().all(begins_with_year)
}

/// A label, split at its runs of digits.
struct Form<'a> {
    /// What stands before, between and after them.
    texts: Vec<&'a str>,
    /// Each without its leading zeros and after its length, so that they compare as numbers of any size.
    numbers: Vec<(usize, &'a str)>,
}

impl Form<'_> {
    fn of(label: &str) -> Form<'_> {
        let (mut form, mut rest) = (Form { texts: Vec::new(), numbers: Vec::new() }, label);
        while let Some(start) = rest.find(|character: char| character.is_ascii_digit()) {
            let end = start + rest[start..].bytes().take_while(u8::is_ascii_digit).count();
            let number = rest[start..end].trim_start_matches('0');
            form.texts.push(&rest[..start]);
            form.numbers.push((number.len(), number));
            rest = &rest[end..];
        }
        form.texts.push(rest);
        form
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted<const N: usize>(labels: [&str; N]) -> [String; N] {
        let mut rows = labels.map(|label| (label.to_owned(), ()));
        sort_by_label(&mut rows);
        rows.map(|(label, ())| label)
    }

    #[test]
    fn dates_and_numbered_labels_rise_whatever_the_files_order() {
        for [one, two, three] in [
            ["2025-12-31", "2026-01-02", "2026-02-01"],
            ["2026-03-07 9:30", "2026-03-07 10:00", "2026-03-08 0:00"],
            ["day 0", "day 9", "day 10"],
            ["3/9/2026", "3/10/2026", "3/11/2026"],
        ] {
            for order in [[one, two, three], [three, two, one], [two, three, one]] {
                assert_eq!(sorted(order), [one, two, three]);
            }
        }
    }

    #[test]
    fn labels_without_a_sure_order_keep_the_agreed_one() {
        for labels in [["thursday", "friday"], ["31/01/2026", "01/02/2026"], ["31 Jan", "1 Feb"], ["9", "total"]] {
            assert_eq!(sorted(labels), labels);
        }
        assert!(sorted([]).is_empty());
    }
}
