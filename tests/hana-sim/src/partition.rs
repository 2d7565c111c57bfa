//! Partitions exist in the catalog alone. Each is a condition on the rows of one PostgreSQL table.

use crate::catalog::Table;
use crate::error::{Result, fail};
use crate::sql::ast::{Partitioning, Range};
use crate::translate::Term;

/// 0 for a table that is not partitioned.
pub fn count(table: &Table) -> i64 {
    match &table.partitioning {
        None => 0,
        Some(Partitioning::Range(_, ranges)) => ranges.len() as i64,
        Some(Partitioning::Spread(_, count)) => *count,
    }
}

/// Partitions are numbered from 1.
pub fn condition(table: &Table, id: i64) -> Result<String> {
    match &table.partitioning {
        Some(Partitioning::Range(column, ranges)) if (1..=count(table)).contains(&id) => {
            within(table, column, ranges, &ranges[id as usize - 1])
        }
        Some(Partitioning::Spread(_, count)) if (1..=*count).contains(&id) => {
            let column = table.primary_key().map_or(table.columns[0].oid, |key| key.columns[0]);
            Ok(format!("(hashtext(concat(c{column})) & 2147483647) % {count} = {}", id - 1))
        }
        _ => fail(8, format!("the table has no partition {id}")),
    }
}

fn within(table: &Table, name: &str, all: &[Range], range: &Range) -> Result<String> {
    let column = table.column(name)?;
    let literal = |value: &crate::value::Value| Term::constant(value.clone(), column.ty).map(|term| term.sql);
    Ok(match range {
        Range::Between(low, high) => format!("({0} >= {1} AND {0} < {2})", column.pg(), literal(low)?, literal(high)?),
        Range::Single(value) => format!("({} = {})", column.pg(), literal(value)?),
        Range::Others => {
            let named =
                all.iter().filter(|range| **range != Range::Others).map(|range| within(table, name, all, range));
            format!("(({}) IS NOT TRUE)", named.chain([Ok("false".into())]).collect::<Result<Vec<_>>>()?.join(" OR "))
        }
    })
}
