//! A checksum for each column, whatever the order of the rows and a client's way to print a value.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::tables::Table;

pub struct Checksum<'a> {
    pub table: &'a Table,
    pub records: usize,
    sums: Vec<u64>,
}

impl<'a> Checksum<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self { table, records: 0, sums: vec![0; table.columns.len()] }
    }

    /// Adds a record: its kind, and then its values, between tabs. Each value counts together with
    /// the kind and the key, so one that lands in another record changes the sum.
    pub fn add(&mut self, record: &str) {
        let cells = Vec::from_iter(record.split('\t'));
        assert_eq!(cells.len(), 1 + self.sums.len(), "not a record: {record}");
        self.records += 1;
        let columns = self.table.columns.iter().zip(&cells[1..]);
        for (sum, (column, value)) in self.sums.iter_mut().zip(columns) {
            let mut hasher = DefaultHasher::new();
            (&cells[..2], canonical(&column.declared, value)).hash(&mut hasher);
            *sum = sum.wrapping_add(hasher.finish());
        }
    }

    pub fn add_row(&mut self, values: impl Iterator<Item = String>) {
        self.add(&values.fold("+I".to_owned(), |record, value| record + "\t" + &value));
    }

    pub fn differences(&self, other: &Self) -> Vec<&str> {
        let sums = self.sums.iter().zip(&other.sums);
        let columns = self.table.columns.iter().zip(sums);
        let differing = columns.filter(|(_, (one, other))| one != other);
        differing.map(|(column, _)| &*column.name).collect()
    }

    pub fn verify(&self, expected: &Self, who: &str) {
        assert_eq!(self.records, expected.records, "{who} has a wrong count");
        let wrong = self.differences(expected);
        assert!(wrong.is_empty(), "{who} has wrong values in {wrong:?}");
    }
}

fn canonical(declared: &str, value: &str) -> String {
    let without_zeros = || match value.contains('.') {
        true => value.trim_end_matches('0').trim_end_matches('.'),
        false => value,
    };
    match declared.split('(').next() {
        _ if matches!(value, "NULL" | "<NULL>") => "NULL".to_owned(),
        Some("DECIMAL") => without_zeros().to_owned(),
        Some("DOUBLE") => value.parse::<f64>().expect("a number").to_string(),
        Some("BOOLEAN") => matches!(value, "t" | "true" | "TRUE" | "1").to_string(),
        Some("DATE" | "TIMESTAMP") => {
            let digits = String::from_iter(value.chars().filter(char::is_ascii_digit));
            digits.trim_end_matches('0').to_owned()
        }
        _ => value.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDER: &str = "+I\t1\t7\tSO1\tNEW\t2018-01-10\tNULL\t2018-01-01 10:20:00\t2018-01-01 10:20:30.5\t\
                         5\t2\t10.50\t100\t0.10\tEUR\t0.001\tt\tMüller\tOslo\t1000\tnote";

    fn checksum<'a>(table: &'a Table, records: &[&str]) -> Checksum<'a> {
        let mut checksum = Checksum::new(table);
        records.iter().for_each(|record| checksum.add(record));
        checksum
    }

    #[test]
    fn spelling_and_order_do_not_count() {
        let table = Table::orders("orders");
        let spelt = "+I\t1\t7\tSO1\tNEW\t2018-01-10 00:00:00\t<NULL>\t2018-01-01T10:20\t2018-01-01T10:20:30.500\t\
                     5\t2\t10.5\t100.00\t0.1\tEUR\t1.0E-3\ttrue\tMüller\tOslo\t1000\tnote";
        let other = ORDER.replace("+I\t1", "+I\t2");
        checksum(&table, &[ORDER, &other]).verify(&checksum(&table, &[&other, spelt]), "it");
    }

    #[test]
    fn a_planted_difference_shows_in_its_column() {
        let table = Table::orders("orders");
        let right = checksum(&table, &[ORDER]);
        for (at, column) in table.columns.iter().enumerate().skip(1) {
            let mut cells = Vec::from_iter(ORDER.split('\t').map(str::to_owned));
            cells[1 + at].push('1');
            let wrong = checksum(&table, &[&cells.join("\t")]);
            assert_eq!(wrong.differences(&right), [&column.name]);
        }
        let deleted = checksum(&table, &[&ORDER.replace("+I", "-D")]);
        assert_eq!(deleted.differences(&right).len(), table.columns.len());
    }

    #[test]
    fn values_that_swap_rows_show() {
        let table = Table::orders("orders");
        let (paris, second) = (ORDER.replace("Oslo", "Paris"), |order: &str| order.replace("+I\t1", "+I\t2"));
        let swapped = checksum(&table, &[&paris, &second(ORDER)]);
        let right = checksum(&table, &[ORDER, &second(&paris)]);
        assert_eq!(swapped.differences(&right), ["city"]);
    }
}
